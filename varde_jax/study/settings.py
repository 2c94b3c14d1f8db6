"""A study's settings as plain data, so that a stored study can tell whether it is being resumed as it was."""

from typing import Any

import jax

from varde_jax.engine.description import describe
from varde_jax.study.design import Cell, name_of, split_labels

REVISION = 1
"""Raise this when a release changes what a seed gives, so that old and new runs are never summed together."""


def describe_study(cells: list[Cell]) -> dict[str, Any]:
    """Everything that decides what a study's runs give. The number of runs does not."""
    problems: dict[str, Any] = {}
    methods: dict[str, Any] = {}
    budgets: dict[str, dict[Any, None]] = {}
    for cell in cells:
        place, choice = split_labels(cell.labels)
        budget = place.pop("budget")
        problem, method = name_of(place), name_of(choice)
        if problem not in problems:
            problems[problem] = describe(cell.problem)
        if method not in methods:
            methods[method] = describe(cell.method)
        budgets.setdefault(problem, {})[budget] = None
    return {
        "revision": REVISION,
        "seed": cells[0].job.seed,
        "problems": problems,
        "methods": methods,
        "budgets": {problem: list(each) for problem, each in budgets.items()},
        "checkpoints": sorted({step for cell in cells for step in cell.job.checkpoints[:-1]}),
        "record": sorted({n for cell in cells for n, metric in cell.job.metrics.items() if metric.optional}),
        "float64": bool(jax.enable_x64.value),
    }


def without_additions(given: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """The `given` settings less the problems, methods and budgets that a stored study does not have yet."""
    kept = {
        kind: {name: each for name, each in given[kind].items() if name in stored[kind]}
        for kind in ("problems", "methods")
    }
    budgets = {name: given["budgets"][name] for name in kept["problems"]}
    budgets |= {
        name: old for name, old in stored["budgets"].items() if set(old) <= set(budgets.get(name, ()))
    }
    longest = max(max(each) for each in stored["budgets"].values())
    return (
        given
        | kept
        | {"budgets": budgets, "checkpoints": [step for step in given["checkpoints"] if step < longest]}
    )
