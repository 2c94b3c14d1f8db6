"""Immutable records that JAX can trace."""

import dataclasses
from typing import Any, Self, dataclass_transform

import jax

from varde_jax.core.printing import record_text


def static(*, default: Any = dataclasses.MISSING, kw_only: bool = False) -> Any:
    """Mark a field of your class as a compile-time constant, such as a size, a flag or a function.

    Its value must be hashable, and a new value compiles the simulation again.
    """
    return dataclasses.field(default=default, kw_only=kw_only, metadata={"static": True})


def scale(*, default: Any = dataclasses.MISSING) -> Any:
    """Mark a field of your class as positive. Gradients and `tune` then move it in logarithms."""
    return dataclasses.field(default=default, metadata={"range": "scale"})


def chance(*, default: Any = dataclasses.MISSING) -> Any:
    """Mark a field of your class as lying between 0 and 1. Gradients and `tune` then move it in log-odds."""
    return dataclasses.field(default=default, metadata={"range": "chance"})


def undefined(instance: object, function: str) -> NotImplementedError:
    """The error for a subclass that lacks a function that it needs."""
    return NotImplementedError(f"{type(instance).__name__} must define {function}")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static, scale, chance))
class Pytree:
    """Base class that makes each subclass a frozen dataclass and a JAX pytree.

    Fields are leaves unless marked `static`, so their values can change without recompiling. JAX also
    builds instances from tracers and gradients: check arguments in a constructor function, not here.
    """

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):
            raise TypeError(
                f"{cls.__name__} must not define __init__: declare its parameters as fields, as in `c: float = 1.0`"
            )
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        jax.tree_util.register_dataclass(cls)

    def __repr__(self) -> str:
        return record_text(self)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with the given fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]
