"""MDP speed and memory: `python -m experiments.speed.policy`, on an idle machine.

Every rate of the library is through `simulate`, with set-up and the exact evaluation included. Rates are per
second of CPU time on one core. Name parts to run only those: baselines, scaling, agents, memory.
"""

import resource
import subprocess
import sys
from functools import partial

import jax
import numpy as np

import varde_jax as vj
from experiments.speed.policy_baselines import obvious_jax, plain_numba, tuned_numba
from experiments.speed.timing import Contender, machine, race, use_cores
from varde_jax import mdp
from varde_jax.paper.policy import INSTANCES, methods
from varde_jax.report.tables import format_text


def ours(problem, agent, budget, runs) -> Contender:
    simulate = partial(vj.simulate, problem, agent, budget=budget, runs=runs, progress=False)
    return Contender(lambda: simulate().estimate("proximity").mean, budget * runs)


def baselines() -> None:
    for name, runs in (("R10", 2048), ("F25", 512)):
        contenders = _with_baselines(*INSTANCES[name], runs)
        timings = race(contenders, rounds=3)
        rows = [
            [who, f"{timing.rate / 1e6:.2f}", f"{timings['varde_jax'].rate / timing.rate:.2f}"]
            for who, timing in timings.items()
        ]
        show([f"VarDE on {name}", "M steps/s", "ours / this"], rows)


def _with_baselines(problem, budget, runs) -> dict[str, Contender]:
    generator = np.random.Generator(np.random.SFC64(0))  # NumPy's fastest
    tables = (problem.layout.successors, problem.cumulative, problem.rewards, problem.discount)
    few = 6_000_000 // budget

    def obvious(batch: int) -> Contender:
        steps = 10**7 // problem.states // batch  # its cost per step does not change along a run
        arguments = (problem.transitions, problem.rewards, problem.discount, jax.random.key(0))
        return Contender(lambda: np.asarray(obvious_jax(*arguments, budget=steps, runs=batch)), steps * batch)

    return {
        "varde_jax": ours(problem, mdp.varde(), budget, runs),
        "Numba, plain": Contender(lambda: plain_numba(*tables, generator, budget, few), budget * few),
        "Numba, tuned": Contender(lambda: tuned_numba(*tables, generator, budget, few), budget * few),
        **{f"obvious JAX, {batch} runs at once": obvious(batch) for batch in (128, 512)},
    }


def scaling() -> None:
    rows = []
    for make, sizes in ((mdp.river_swim, (10, 100)), (mdp.forked_river_swim, (25, 245))):
        problems = {str(make(size).states): make(size) for size in sizes}
        timings = race(
            {name: ours(each, mdp.varde(), 100_000, 512) for name, each in problems.items()}, rounds=3
        )
        few, many = (timing.rate for timing in timings.values())
        rows.append(
            [
                make.__name__,
                " to ".join(problems),
                f"{few / 1e6:.1f} to {many / 1e6:.1f}",
                f"{few / many:.2f}",
            ]
        )
    show(["VarDE, 100,000 steps", "states", "M steps/s", "cost per step"], rows)


def agents() -> None:
    rows = []
    for name, agent in methods().items():
        planner = isinstance(agent, mdp.Planner)
        rows.append([name])
        for environment, runs in (("R10", 64), ("F25", 2)):
            problem, budget = INSTANCES[environment]
            if not planner:  # its cost per step does not change along a run
                budget, runs = 20_000, 32 if name == "MF-BPI" else 512
            record, results = ["replans"] if planner else [], []
            simulate = partial(
                vj.simulate, problem, agent, budget=budget, runs=runs, record=record, progress=False
            )
            contender = Contender(lambda s=simulate, kept=results: kept.append(s()), budget * runs)
            rate = race({name: contender}, rounds=1)[name].rate
            rows[-1] += [
                f"{rate / 1e6:.3g}",
                f"{results[0].estimate('replans').mean:.0f}" if planner else "-",
            ]
    show(["agent", "R10: M steps/s", "replans a run", "F25: M steps/s", "replans a run"], rows)


def memory() -> None:
    """The peak of a fresh process, Python and the compiler included."""
    rows = []
    for budget in (3000, 300_000):  # in rising order, since the figure is the largest of any child so far
        call = (
            f"vj.simulate(mdp.forked_river_swim(25), mdp.varde(), budget={budget}, runs=1000, progress=False)"
        )
        subprocess.run(
            [sys.executable, "-c", f"import varde_jax as vj; from varde_jax import mdp; {call}"], check=True
        )
        rows.append(
            [
                f"{budget:,} steps",
                f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6:.0f}",
            ]
        )
    show(["1,000 VarDE runs on F25", "peak MB"], rows)


def show(header: list[str], rows: list[list[str]]) -> None:
    print(format_text(header, rows), end="\n\n", flush=True)


if __name__ == "__main__":
    use_cores(1)
    print(machine(), end="\n\n")
    # Memory goes first: a child's peak starts from its parent's size.
    for part in (memory, baselines, scaling, agents):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
