"""Default rules that have replaced earlier ones, with which stored results must go on."""

import dataclasses
from typing import Any, Self, TypeVar

import jax
import numpy as np

from varde_jax.core import checks
from varde_jax.core.pytree import Pytree, remark, undefined

Rule = TypeVar("Rule", bound=Pytree)


class Revised(Pytree):
    """The second version of a default rule. It is `pinned` if it was asked for by its number."""

    pinned: bool = remark(default=False, kw_only=True)

    def first_version(self) -> Pytree:
        """The rule that the same call gave before."""
        raise undefined(self, "first_version")

    def replace(self, **changes: Any) -> Self:
        """Return a copy with the given fields changed."""
        copy = super().replace(**changes)
        # A stated value may equal the default. As a field, this would give each copy its own structure in JAX.
        vars(copy)["_stated"] = {*vars(self).get("_stated", ()), *changes}
        return copy

    def carried(self, default: Pytree, first: Rule) -> Rule | Self:
        """`first`, with this rule's settings that were stated or are not its `default`'s; or this, if it lacks one."""
        names = [field.name for field in dataclasses.fields(self) if field.name != "pinned"]
        stated = vars(self).get("_stated", ())
        changed = {
            n: getattr(self, n)
            for n in names
            if n in stated or not _same(getattr(self, n), getattr(default, n))
        }

        def is_new(name: str) -> bool:
            own = type(changed[name])
            is_part = issubclass(own, Pytree) and own is type(getattr(default, name))
            return not hasattr(first, name) or (is_part and own is not type(getattr(first, name)))

        return self if any(map(is_new, changed)) else first.replace(**changed)


def checked_version(version: Any) -> int | None:
    """A user's `version` argument."""
    return None if version is None else checks.integer("version", version, low=1, high=2)


def revisions(method: Any) -> list[Revised]:
    """The second versions of default rules in a method."""
    return [n for n in jax.tree.leaves(method, lambda n: isinstance(n, Revised)) if isinstance(n, Revised)]


def earlier(method: Any) -> Any:
    """A method with the first version of each rule in it that is not pinned, or `method` itself if it has none."""

    def is_open(node: Any) -> bool:
        return isinstance(node, Revised) and not node.pinned

    if not any(map(is_open, revisions(method))):
        return method
    return jax.tree.map(lambda n: n.first_version() if is_open(n) else n, method, is_leaf=is_open)


def _same(one: Any, other: Any) -> bool:
    (leaves, shape), (others, other_shape) = jax.tree.flatten(one), jax.tree.flatten(other)
    return shape == other_shape and all(map(np.array_equal, leaves, others))  # type: ignore[operator]
