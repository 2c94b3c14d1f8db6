"""Tune Bellman UCT and BTS for each problem of the tree leaderboard: `python -m experiments.tree_rivals`.

It prints the regret of every setting of a grid, and the best for each budget. Name problems to run only those.
The leaderboard measures the chosen settings on other seeds.
"""

import itertools
import sys

import numpy as np

import varde_jax as vj
from varde_jax.leaderboard.entry import Entry
from varde_jax.leaderboard.tree_search import BENCHMARKS, FAMILIES, METRIC, RIVALS
from varde_jax.report.tables import format_text

GRIDS = {
    "Bellman UCT, tuned": list(itertools.product(range(-4, 3), (0, 0.1))),
    "BTS, tuned": list(itertools.product(range(-6, 1), (0.25, 1, 3))),
}


def report(name: str, benchmark: Entry) -> None:
    problem, budget, runs = benchmark.problem, benchmark.budget, benchmark.runs
    optimum, budgets = float(problem.solve().optimal_value), (budget // 10, budget)
    for label, grid in GRIDS.items():
        regrets = []
        for setting in grid:
            method = RIVALS[label](problem, setting)
            options = {"budget": budget, "runs": runs // 2, "checkpoints": budgets[:1], "progress": False}
            regrets.append(optimum - vj.simulate(problem, method, **options).curve(METRIC).mean)
        rows = [
            [str(setting), *(f"{x:.5f}" for x in row)] for setting, row in zip(grid, regrets, strict=True)
        ]
        early, late = np.round(regrets, 5).T  # a tie at the budget goes to the one that got there sooner
        rows.append(["best", str(grid[early.argmin()]), str(grid[np.lexsort((early, late))[0]])])
        print(format_text([f"{name}, {label}", *map(str, budgets)], rows), end="\n\n", flush=True)


if __name__ == "__main__":
    firsts = {name: Entry(member(0), budget, runs) for name, (member, budget, runs) in FAMILIES.items()}
    for name, benchmark in (BENCHMARKS | firsts).items():
        if name in (sys.argv[1:] or [name]):
            report(name, benchmark)
