"""What storing a study and taking a gradient cost: `python -m experiments.speed.overheads`, on an idle machine."""

import tempfile
import time

import jax
import numpy as np

import varde_jax as vj
from experiments.speed.timing import Contender, machine, race
from varde_jax import bandit
from varde_jax.paper.bandits import INSTANCES
from varde_jax.report.tables import format_text

PROBLEM, BUDGET = INSTANCES["BAI.4"]


def storing(cells: int, runs: int) -> dict[str, Contender]:
    methods = {f"{t:.4f}": bandit.varde(temperature=t) for t in np.linspace(0.05, 0.2, cells)}

    def bare() -> None:
        for method in methods.values():
            vj.simulate(PROBLEM, method, budget=BUDGET, runs=runs, progress=False)

    def stored() -> None:
        with tempfile.TemporaryDirectory(dir=".") as folder:
            vj.run_study({"BAI.4": PROBLEM}, methods, budgets=BUDGET, runs=runs, out=folder, progress=False)

    return {
        f"simulate, {cells} × {runs:,} runs": Contender(bare, 1),
        "as a stored study": Contender(stored, 1),
    }


def differentiating() -> dict[str, Contender]:
    def error(means, stds, temperature, key):
        problem, method = bandit.gaussian(means, stds), bandit.varde(temperature=temperature)
        return vj.expectation(problem, method, metric="error", budget=BUDGET, runs=100_000, key=key)

    def timed(function) -> Contender:
        compiled = jax.jit(function)
        return Contender(
            lambda: jax.block_until_ready(compiled(PROBLEM.means, PROBLEM.stds, 0.1, jax.random.key(0))), 1
        )

    return {
        "expectation": timed(error),
        "with its gradient in the means and stds": timed(jax.value_and_grad(error, (0, 1))),
        "with its gradient in the temperature": timed(jax.value_and_grad(error, 2)),
        "with all of them": timed(jax.value_and_grad(error, (0, 1, 2))),
    }


if __name__ == "__main__":
    print(machine(), end="\n\n")
    for contenders in (storing(2, 500_000), storing(40, 20_000), differentiating()):
        seconds = {
            name: 1 / timing.rate for name, timing in race(contenders, clock=time.perf_counter).items()
        }
        base = next(iter(seconds.values()))
        rows = [[name, f"{each:.2f}", f"{each / base:.2f}"] for name, each in seconds.items()]
        print(format_text(["VarDE on BAI.4", "seconds", "ratio"], rows), end="\n\n", flush=True)
