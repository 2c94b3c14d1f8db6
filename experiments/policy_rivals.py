"""`mdp.auto_varde` beside every agent's data, answered by the solved model: `python -m experiments.policy_rivals`.

It runs the leaderboard's suites with more runs for the cheaper agents, and also reports
each run a quarter of the way through. Name suites to run only those. All take about 20 minutes of CPU time.
"""

import sys

import numpy as np

import varde_jax as vj
from varde_jax import mdp
from varde_jax.leaderboard.entry import Entry
from varde_jax.leaderboard.policy import METHODS, METRIC, suites
from varde_jax.report.tables import format_text


def runs_of(name: str, suite: str) -> int:
    """Fewer for the agents that cost more."""
    if name.startswith(("mdp_nas", "ps_mdp_nas", "o_bpi")):
        return 8
    if name.startswith(("psrl", "mf_bpi")):
        return 16
    return 64 if suite == "rivers" else 32


def scores(entry: Entry, agent: mdp.Method, runs: int) -> np.ndarray:
    """Each run's metric at a quarter of the budget and at the budget, [runs, 2]."""
    options = {"budget": entry.budget, "runs": runs, "checkpoints": [entry.budget // 4]}
    return vj.simulate(entry.problem, agent, **options, per_run=True, progress=False).values(METRIC)


def row(name: str, values: np.ndarray) -> list[str]:
    """From values [problems, runs]: each problem's mean, and the suite's with its standard error over runs."""
    overall = values.mean(axis=0)
    error = overall.std(ddof=1) / np.sqrt(len(overall))
    return [name, *(f"{mean:.3f}" for mean in values.mean(axis=1)), f"{overall.mean():.4f} ± {error:.4f}"]


def report(suite: str, entries: dict[str, Entry]) -> None:
    agents = METHODS | next(iter(entries.values())).tuned
    values = {
        name: np.array([scores(entry, agent, runs_of(name, suite)) for entry in entries.values()], float)
        for name, agent in agents.items()
    }
    for checkpoint, title in ((1, "full budget"), (0, "a quarter")):
        rows = [row(name, table[:, :, checkpoint]) for name, table in values.items()]
        print(format_text([f"{suite}, {title}", *entries, "mean"], rows), end="\n\n", flush=True)


if __name__ == "__main__":
    for suite, entries in suites().items():
        if suite in (sys.argv[1:] or [suite]):
            report(suite, entries)
