"""The settings of problems and methods as plain data. A user's code is not described: it is known by what it does."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from varde_jax.core.printing import stated_fields
from varde_jax.core.pytree import Pytree

SPELT_OUT = 256
"""Arrays with more entries than this are described by a hash."""

_HASHES = {"digest": "data", "hash": "entries"}
"""The keys of a description that hold a hash, and what each is a hash of."""

_USERS = "user's code"
"""The key that marks a user's class, function or object, and holds its name. No field can be called so."""


def describe(value: Any) -> Any:
    """A problem or method as JSON data that is the same in every process."""
    if value is None or isinstance(value, str | bool | int):
        return value
    if isinstance(value, float | np.number | np.bool_ | np.ndarray | jax.Array):
        return _describe_array(value)
    if isinstance(value, Mapping):
        return {str(key): describe(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [describe(entry) for entry in value]
    name = getattr(value, "__qualname__", type(value).__qualname__)
    if not isinstance(value, Pytree):
        return {_USERS: name}
    fields = {field.name: describe(getattr(value, field.name)) for field in stated_fields(value)}
    return {"kind" if type(value).__module__.startswith("varde_jax.") else _USERS: name} | fields


def kind_of(description: Any) -> Any:
    """The name of a described class or function, or else the description itself."""
    if isinstance(description, dict):
        return description.get("kind", description.get(_USERS, description))
    return description


def differences(stored: Any, given: Any, path: str = "") -> Iterator[str]:
    """A sentence for each place where two descriptions differ.

    A user's classes and fields may have been renamed, so only the fields that both have are compared.
    """
    if isinstance(given, dict) and _USERS in given:
        for key in given if isinstance(stored, dict) else ():
            if key in stored and key != _USERS:
                yield from differences(stored[key], given[key], f"{path}.{key}")
    elif isinstance(stored, dict) and isinstance(given, dict) and stored.get("kind") == given.get("kind"):
        # A problem with a digest was made from data, and all else in it follows from those.
        for key in ["digest"] if stored.get("digest") != given.get("digest") else {**stored, **given}:
            place = f"{path}.{key}" if path and key.isidentifier() else f"{path}[{key!r}]" if path else key
            if key in stored and key in given:
                yield from differences(stored[key], given[key], place)
            else:
                yield f"{place} is {'stored but not given' if key in stored else 'given but not stored'}"
    elif isinstance(stored, list) and isinstance(given, list) and len(stored) == len(given):
        for index, pair in enumerate(zip(stored, given, strict=True)):
            yield from differences(pair[0], pair[1], f"{path}[{index}]")
    elif isinstance(stored, list) and isinstance(given, list) and len(str(stored + given)) > 80:
        yield f"{path} had {len(stored):,} entries and now has {len(given):,}"
    elif stored != given:
        was, now = (str(kind_of(each))[:80] for each in (stored, given))
        owner, _, last = path.rpartition(".")
        if last in _HASHES and isinstance(stored, str) and isinstance(given, str):
            yield f"the {_HASHES[last]} of {owner} changed"
        else:
            yield f"{path} was {was} and is now {now}"


def _describe_array(value: Any) -> Any:
    is_key = isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
    array = np.asarray(jax.random.key_data(value) if is_key else value)
    if array.dtype.kind not in "biuf":
        return {"shape": list(array.shape), "hash": _hash(repr(array.tolist()).encode())}
    if array.dtype.kind == "f":
        # To 32 bits of mantissa, since tables that are computed may differ in their last bits between machines.
        # Entries that agree in their first 12 bits differ only in the rest, so they keep 44.
        wide = array.astype(np.float64)
        close = wide.size and np.isfinite(wide).all() and 0 < np.ptp(wide) < 2**-12 * np.abs(wide).max()
        bits = 44 if close else 32
        mantissa, exponent = np.frexp(wide)
        rounded = np.ldexp(np.round(mantissa * 2**bits), exponent - bits)
    else:
        rounded = array.astype(np.int64)
    if array.size > SPELT_OUT or not np.isfinite(rounded).all():
        return {"shape": list(array.shape), "hash": _hash(rounded.tobytes())}
    if array.dtype.kind == "f":
        return np.reshape([float(f"{entry:.12g}") for entry in array.ravel()], array.shape).tolist()
    return array.tolist()


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
