"""Speed on a card: `python -m experiments.speed.gpu [PART ...]`. Each part takes well under ten minutes.

The parts are bandits, trees, policy and table. Without a card it runs at a small size, to show that it works.
"""

import importlib.util
import sys
import time
from functools import partial

import jax
import numpy as np

import varde_jax as vj
from experiments.speed import bandit_baselines, policy_baselines
from experiments.speed.timing import Contender, machine, race
from varde_jax import bandit, mdp, tree
from varde_jax.paper import bandits as paper
from varde_jax.report.tables import format_text

SCALE = 1 if jax.default_backend() == "cpu" else 256
KEY = jax.random.key(0)


def ours(problem, method, budget: int, runs: int) -> dict[str, Contender]:
    play = partial(vj.simulate, problem, method, budget=budget, runs=runs, progress=False)
    return {name: Contender(partial(play, backend=name), budget * runs) for name in ("fused", "xla")}


def obvious(function, *arguments, budget: int, runs: int) -> Contender:
    return Contender(lambda: np.asarray(function(*arguments, KEY, budget=budget, runs=runs)), budget * runs)


def show(title: str, contenders: dict[str, Contender]) -> None:
    timings = race(contenders, rounds=3, clock=time.perf_counter)
    rows = [
        [name, f"{each.rate / 1e6:,.2f}", f"{each.compile_seconds:.1f}"] for name, each in timings.items()
    ]
    print(format_text([title, "M steps/s", "compile s"], rows), end="\n\n", flush=True)


def bandits() -> None:
    problem, budget = paper.INSTANCES["BAI.1"]
    plain = obvious(
        bandit_baselines.obvious_jax, problem.means, 0.05, 0.01, budget=budget, runs=2**11 * SCALE
    )
    varde = bandit.varde(temperature=0.05)
    show("VarDE on BAI.1", ours(problem, varde, budget, 2**15 * SCALE) | {"obvious JAX": plain})
    show("auto_varde on BAI.1", ours(problem, bandit.auto_varde(), budget, 2**13 * SCALE))
    problem, budget = paper.INSTANCES["BAI.4"]
    show("VarDE on BAI.4, whose runs are short", ours(problem, varde, budget, 2**17 * SCALE))


def trees() -> None:
    problem, budget = tree.synthetic_tree(), 2000
    contenders = ours(problem, tree.varde(temperature=2.0), budget, 2**7 * SCALE)
    if importlib.util.find_spec("mctx"):
        from experiments.speed.tree_baselines import mctx_search

        contenders["mctx (another algorithm)"] = obvious(mctx_search, problem, budget=budget, runs=4 * SCALE)
    show("VarDE on the synthetic tree", contenders)


def policy() -> None:
    problem = mdp.river_swim(10)
    tables = problem.transitions, problem.rewards, problem.discount
    plain = obvious(policy_baselines.obvious_jax, *tables, budget=2000, runs=2**9 * SCALE)
    show("VarDE on RiverSwim(10)", ours(problem, mdp.varde(), 20_000, 2**11 * SCALE) | {"obvious JAX": plain})


def table() -> None:
    instances = {name: paper.INSTANCES[name] for name in paper.PUBLISHED["Uniform"]}
    problems, budgets = ({name: each[place] for name, each in instances.items()} for place in (0, 1))
    runs = 10**6 * SCALE // 256
    for backend in ("fused", "xla"):
        start = time.perf_counter()
        vj.run_study(problems, paper.methods(), budgets=budgets, runs=runs, backend=backend, progress=False)
        print(
            f"The paper's table, {runs:,} runs a cell, {backend}: {time.perf_counter() - start:.0f} s with compiling"
        )


if __name__ == "__main__":
    print(machine(), end="\n\n")
    parts = {each.__name__: each for each in (bandits, trees, policy, table)}
    for name in sys.argv[1:] or parts:
        parts[name]()
