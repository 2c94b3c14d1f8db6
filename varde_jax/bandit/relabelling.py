"""Fields of a method that have an entry for each arm, and so must follow the arms when a run relabels them."""

import dataclasses
import warnings
from collections.abc import Iterator
from numbers import Number
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from varde_jax.core import checks
from varde_jax.core.pytree import Pytree

T = TypeVar("T")


def per_arm(*, default: Any = dataclasses.MISSING) -> Any:
    """Mark a field of your method as having an entry for each arm, such as priors, costs or known variances.

    Give it in the problem's order: an array whose first axis is the arms, a list of numbers, or a dict or named
    tuple of such. The method then sees it in its own order, like `arms.mean`. `IndexMethod.index` sees the entry
    of its one arm.

    >>> from varde_jax import bandit
    >>> class Optimistic(bandit.IndexMethod):
    ...     stds: jax.Array = bandit.per_arm()
    ...     def index(self, arm):
    ...         return arm.mean + 2 * self.stds / jnp.sqrt(arm.count)
    >>> method = Optimistic(stds=np.array([0.1, 0.5, 0.2]))
    """
    return dataclasses.field(default=default, metadata={"per_arm": True})


def at_arms(method: T, arms: Any) -> T:
    """`method` with each `per_arm` field indexed by `arms`: one arm, or a new order of all."""
    if not isinstance(method, Pytree):
        return method
    changes = {}
    for field in dataclasses.fields(method):  # type: ignore[arg-type]
        value = getattr(method, field.name)
        if field.metadata.get("per_arm"):
            changes[field.name] = jax.tree.map(lambda x: jnp.asarray(x)[arms], value, is_leaf=_is_row)
        elif not field.metadata.get("static") and (inner := at_arms(value, arms)) is not value:
            changes[field.name] = inner
    return method.replace(**changes) if changes else method


def check_lengths(method: Pytree, size: int) -> None:
    """Raise a `ValueError` unless every `per_arm` field has an entry for each of `size` arms."""
    for name, declared, array in _arrays(method):
        if declared and _shape(array)[:1] != (size,):
            raise ValueError(
                f"{name} must have one entry for each of {size:,} arms, got shape {_shape(array)}"
            )


def warn_of_undeclared(method: Pytree, size: int, constants: list[Any]) -> None:
    """Warn if another field, or one of the `constants` that the method reads, seems to be one for each arm."""
    arrays = [(f"the field {name}", array) for name, declared, array in _arrays(method) if not declared]
    for name, array in arrays + [("an array that its code reads", array) for array in constants]:
        if _tells_apart(array, size):
            warnings.warn(
                f"in {type(method).__name__}, {name} is as long as the {size:,} arms, and every run relabels the arms "
                "at random. If it has an entry for each arm, the result is wrong: declare it as a field with "
                "`= bandit.per_arm()`, and it follows them. If not, ignore this",
                stacklevel=2,
            )
            return


def _arrays(method: Pytree, prefix: str = "") -> Iterator[tuple[str, bool, Any]]:
    """Each array in a method, with its field's name and whether that is `per_arm`."""
    for field in dataclasses.fields(method):  # type: ignore[arg-type]
        name, value, declared = prefix + field.name, getattr(method, field.name), "per_arm" in field.metadata
        if isinstance(value, Pytree) and not declared:
            yield from _arrays(value, f"{name}.")
        else:
            yield from ((name, declared, array) for array in jax.tree.leaves(value, is_leaf=_is_row))


def _tells_apart(array: Any, size: int) -> bool:
    """Whether an array has an axis like the arms, along which it is neither constant nor just their numbers."""
    axes = [axis for axis, length in enumerate(_shape(array)) if length == size]
    if not axes or checks.is_traced(array):
        return bool(axes)
    if isinstance(array, jax.Array) and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        return False
    array = np.asarray(array)
    numbers = array.dtype.kind in "iu" and np.array_equal(array, np.arange(size))
    return not numbers and any((array != array.take([0], axis)).any() for axis in axes)


def _is_row(value: Any) -> bool:
    return type(value) in (list, tuple) and all(
        _is_row(x) or isinstance(x, Number) or getattr(x, "shape", None) == () for x in value
    )


def _shape(array: Any) -> tuple[int, ...]:
    return (len(array), *_shape(array[0])) if _is_row(array) and array else getattr(array, "shape", ())
