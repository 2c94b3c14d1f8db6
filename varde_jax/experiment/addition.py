"""An experiment file that adds to a stored study."""

from pathlib import Path
from typing import Any

from varde_jax.experiment.file import read_experiment
from varde_jax.study.design import check_budgets
from varde_jax.study.extending import budgets_by_problem
from varde_jax.study.storage import Folder


def read_addition(path: Path, folder: Path) -> dict[str, Any]:
    """The arguments of `extend_study` that a file holds. What it says of the folder's own settings must be true."""
    manifest, arguments = Folder(folder).read_manifest(), read_experiment(path, partial=True)
    settings, cells = manifest["settings"], [labels for labels in manifest["cells"] if labels]
    longest = max(labels["budget"] for labels in cells)
    stated = {name: arguments.pop(name, settings[name]) for name in ("seed", "checkpoints", "record")}
    stated["checkpoints"] = [step for step in stated["checkpoints"] if step != longest]
    for name, value in stated.items():
        if value != settings[name] and (
            name == "seed" or set(map(str, value)) != set(map(str, settings[name]))
        ):
            raise ValueError(
                f"{path}: {name} is {settings[name]} in {folder}, and --add cannot change it: leave it out"
            )
    budgets = arguments["budgets"]
    if None in budgets:
        added = check_budgets(budgets.pop(None))
        stored = budgets_by_problem(cells)
        usual = set(map(frozenset, stored.values()))
        whole = sorted({*added, *(usual.pop() if len(usual) == 1 else ())})
        arguments["budgets"] = (
            dict.fromkeys(arguments["problems"], whole) | dict.fromkeys(stored, added) | budgets
        )
    return arguments
