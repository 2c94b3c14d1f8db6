"""A stored study goes on with the version of a default rule that began it."""

import os
import warnings
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from varde_jax.core.versions import earlier, revisions
from varde_jax.study.design import Labels, Point, name_of, split_labels
from varde_jax.study.storage import Folder

_FIRST = "AutoVarDE"
"""The class of version 1, in each domain."""

_FOR_THE_SECOND = (
    "For version 2, use a new label, or give version=2 and name this one in redo, which deletes its results"
)


def as_begun(
    methods: list[Point], folder: str | os.PathLike[str] | None, redo: Collection[str]
) -> list[Point]:
    """The methods, with the first version of a rule under each label that `folder` holds so."""
    if folder is None:
        return methods
    try:
        manifest = Folder(folder).read_manifest()
    except (ValueError, OSError):  # a new folder, or a fault that the ledger reports to all processes
        return methods
    stored = {name: _kinds(each) for name, each in manifest["settings"]["methods"].items()}
    by_label: dict[Any, set[str]] = defaultdict(set)
    for cell in filter(None, manifest["cells"]):
        by_label[cell["method"]] |= stored[name_of(split_labels(cell)[1])]
    older: set[str] = set()

    def begun(labels: Labels, method: Any) -> Any:
        """A new value of a sweep follows the stored ones."""
        label, rules = str(labels["method"]), revisions(method)
        kinds = stored.get(name_of(labels), by_label[label])
        if not rules or _FIRST not in kinds or kinds & {type(rule).__name__ for rule in rules}:
            return method
        if not revisions(first := earlier(method)):
            older.add(label)
            return first
        if label in redo or (name_of(labels) not in stored and all(rule.pinned for rule in rules)):
            return method
        raise ValueError(
            f"{label} in {folder} began with version 1 of auto_varde, and is now given as version 2, or with a "
            f"setting that only version 2 has. Give version=1 to go on. {_FOR_THE_SECOND}"
        )

    methods = [(labels, begun(labels, method)) for labels, method in methods]
    if older:
        warnings.warn(
            f"{', '.join(sorted(older))} in {folder} began with version 1 of auto_varde, and goes on with it. Give "
            f"version=1 to say so, as you must if you compute a setting from its defaults. {_FOR_THE_SECOND}",
            stacklevel=4,
        )
    return methods


def _kinds(description: Any) -> set[str]:
    """The names of the classes in a description."""
    if isinstance(description, list):
        return set().union(*map(_kinds, description))
    if not isinstance(description, dict):
        return set()
    return _kinds(list(description.values())) | ({description["kind"]} if "kind" in description else set())
