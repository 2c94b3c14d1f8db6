"""Host-side checks of arguments. Each raises a `ValueError` that names the argument.

Tracers pass unchecked, so that constructors work under `jit` and `grad`.
"""

import difflib
import inspect
import itertools
import numbers
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

LARGEST = 1e15
"""The largest size of any number given to the library: its square, summed, still fits float32."""

SMALLEST = 1e-15
"""The smallest size of a number that must be positive: its square is still positive in float32."""

LARGEST_REWARD = 1e9
"""The same for the rewards of an MDP, whose values are up to a million times as large."""

_SIZES = LARGEST, SMALLEST, LARGEST_REWARD
_RESCALE = (
    ": rescale the rewards, and every setting in their units, by a power of ten that brings them near 1"
)


def is_traced(value: object) -> bool:
    """Whether `value` is, or holds, a JAX tracer."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def array(
    name: str,
    value: object,
    *,
    ndim: int | None,
    low: float = -LARGEST,
    high: float = LARGEST,
    finite: bool = True,
) -> Any:
    """Return `value` as a float64 array with `ndim` axes (None: any) and, if `finite`, entries in [low, high]."""
    if np.ma.is_masked(value):
        raise ValueError(f"{name} must have no masked entries")
    traced = is_traced(value)
    result: Any
    try:
        if traced:
            result = jnp.asarray(value, dtype=float)
        else:
            result = np.asarray(value).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        kind = "a number" if ndim == 0 else "real numbers, in rows of equal length"
        raise ValueError(f"{name} must be {kind}, got {_brief(value)}") from None
    if ndim is not None and result.ndim != ndim:
        kind = {0: "a single number", 1: "a flat list of numbers"}.get(ndim, f"an array with {ndim} axes")
        raise ValueError(f"{name} must be {kind}, got shape {result.shape}")
    if finite and not traced:
        refuse(name, result, ~np.isfinite(result), "must be finite")
        refuse(name, result, result < low, f"must be at least {low:g}", _RESCALE * (abs(low) in _SIZES))
        refuse(name, result, result > high, f"must be at most {high:g}", _RESCALE * (high in _SIZES))
    return result


def refuse(name: str, values: Any, bad: ArrayLike, rule: str, advice: str = "") -> None:
    """Raise if any entry of `bad` is true, naming the first such entry of `values`."""
    if np.any(bad):
        index = tuple(int(i) for i in np.argwhere(bad)[0])
        place = f"{name}[{', '.join(map(str, index))}]" if index else name
        raise ValueError(f"{place} {rule}, got {values[index]:.10g}{advice}")


def number(name: str, value: object, *, low: float = -LARGEST, high: float = LARGEST) -> Any:
    """Return `value` as a float in [low, high]."""
    if isinstance(value, bool):
        raise ValueError(f"{name} must be a number, got {value}")
    result = array(name, value, ndim=0, low=low, high=high)
    return result if is_traced(result) else float(result)


def positive(name: str, value: object) -> Any:
    """Return `value` as a float above zero."""
    result = number(name, value)
    if not is_traced(result) and result <= 0:
        raise ValueError(f"{name} must be positive, got {result:g}")
    return number(name, result, low=SMALLEST)


def probability(name: str, value: object) -> Any:
    """Return `value` as a float in [0, 1]."""
    return number(name, value, low=0, high=1)


def strict_probability(name: str, value: object) -> Any:
    """Return `value` as a float in (0, 1)."""
    result = number(name, value)
    if not is_traced(result) and not 0 < result < 1:
        raise ValueError(f"{name} must be above 0 and below 1, got {result:g}")
    return result


def numerics(values: object) -> Any:
    """`jax.numpy` if any of `values` is traced, and else NumPy, for its float64."""
    return jnp if is_traced(values) else np


def integer(name: str, value: object, *, low: int, high: int = 2**31 - 1) -> int:
    """Return `value` as an int in [low, high]. A whole float such as `1e6` is accepted."""
    if is_traced(value):
        raise ValueError(
            f"{name} is a whole number that is fixed at compile time: it cannot be traced or differentiated"
        )
    if isinstance(value, np.ndarray | jax.Array) and value.ndim == 0:
        value = value.item() if jnp.issubdtype(value.dtype, jnp.number) else value
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 != 0:
        raise ValueError(f"{name} must be a whole number, got {_brief(value)}")
    result = int(value)  # type: ignore[call-overload]
    if not low <= result <= high:
        bound = f"at least {low:,}" if result < low else f"at most {high:,}"
        raise ValueError(f"{name} must be {bound}, got {result:,}")
    return result


def seed(name: str, value: object) -> int:
    """Return `value` as an int in [0, 2⁶⁴)."""
    return integer(name, value, low=0, high=2**64 - 1)


def key(value: object) -> None:
    """Raise a `ValueError` unless `value` is one JAX random key, typed or raw."""
    if isinstance(value, jax.Array | np.ndarray):
        typed = jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
        if value.ndim == 0 if typed else value.shape in ((2,), (4,)) and value.dtype == np.uint32:
            return
    got = (
        f"{value.dtype} of shape {value.shape}" if isinstance(value, jax.Array | np.ndarray) else repr(value)
    )
    raise ValueError(f"key must be a JAX random key, such as jax.random.key(0), got {got}")


def flag(name: str, value: object) -> bool:
    """Return `value` as a bool."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {_brief(value)}")
    return bool(value)


def function(name: str, value: Any, arguments: list[str]) -> None:
    """Refuse what cannot be called with these arguments."""
    try:
        with suppress(ValueError):  # a function may have no signature to read
            inspect.signature(value, follow_wrapped=False).bind(*arguments)
    except TypeError as error:
        raise ValueError(f"{name} must be a function, {name}({', '.join(arguments)}): {error}") from None


def choice(name: str, value: object, options: Iterable[str]) -> str:
    """Return `value` if it is one of `options`, and else suggest the nearest."""
    options = list(options)
    if isinstance(value, str) and value in options:
        return value
    hint = f" (did you mean {close!r}?)" if (close := nearest(value, options)) else ""
    raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {_brief(value)}{hint}")


def nearest(value: object, options: Iterable[str]) -> str | None:
    """The option that `value` most resembles, in any case, if it resembles one."""
    by_lower = {option.lower(): option for option in options}
    return next(
        (by_lower[match] for match in difflib.get_close_matches(str(value).lower(), by_lower, n=1)), None
    )


def items(name: str, value: object, *, most: int = 10**6) -> list[Any]:
    """Return `value` as a list. A single number or string counts as a list of one."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [value]
    result = list(itertools.islice(value, most + 1))
    if len(result) > most:
        raise ValueError(f"{name} must have at most {most:,} entries")
    return result


def _brief(value: object) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 60 else text[:57] + "..."
