"""Problems and methods as plain data, a user's code and the values that it reads included."""

import argparse
import ast
import dataclasses
import datetime
import enum
import functools
import hashlib
import inspect
import numbers
import sys
import textwrap
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

import jax
import numpy as np

from varde_jax.core.pytree import Pytree

_SPELT_OUT = 256
"""Arrays with more entries than this are described by a hash."""


_PLAIN = range | bytes | slice | numbers.Number | enum.Enum | PurePath | datetime.date | datetime.timedelta
"""Values whose `repr` says all there is."""

_HASHES = {"source": "code", "digest": "data", "hash": "entries"}
"""The keys of a description that hold a hash, and what each is a hash of."""


class TracedReadError(ValueError):
    """A user's function reads a traced value from outside, which has no description."""


def describe(value: Any) -> Any:
    """A problem or method as JSON data that is the same in every process."""
    return _describe(value, _source, ())


def code_version(value: Any) -> str:
    """A hash that changes with what a user's code in `value` reads from outside: globals, helpers, attributes.

    JAX knows a compiled function by its identity, so without this a changed global would silently be ignored.
    """
    return _hash(
        repr(_describe(list(_code_in(value)), lambda function: hash(function.__code__), ())).encode()
    )


def trace_key(*values: Any) -> object:
    """What changes whenever `values` must be traced again: at every call, if their code reads a traced value."""
    try:
        return tuple(map(code_version, values))
    except TracedReadError:
        return object()


def differences(stored: Any, given: Any, path: str = "") -> Iterator[str]:
    """A sentence for each place where two descriptions differ."""
    if isinstance(stored, dict) and isinstance(given, dict) and stored.get("kind") == given.get("kind"):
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
        was, now = (
            str(each.get("kind", each) if isinstance(each, dict) else each)[:80] for each in (stored, given)
        )
        owner, _, last = path.rpartition(".")
        if last in _HASHES and isinstance(stored, str) and isinstance(given, str):
            yield f"the {_HASHES[last]} of {owner} changed"
        else:
            yield f"{path} was {was} and is now {now}"


def _code_in(value: Any) -> Iterator[Any]:
    if isinstance(value, Pytree):
        yield type(value)
        for field in dataclasses.fields(value):  # type: ignore[arg-type]
            entry = getattr(value, field.name)
            yield from [entry] if field.metadata.get("static") and callable(entry) else _code_in(entry)


def _describe(value: Any, identify: Callable[[Any], Any], within: tuple[int, ...]) -> Any:
    def inner(entry: Any) -> Any:
        return _describe(entry, identify, (*within, id(value)))

    if value is None or isinstance(value, str | bool | int):
        return value
    if isinstance(value, float | np.number | np.bool_ | np.ndarray | jax.Array):
        return _describe_array(value)
    if isinstance(value, _PLAIN):
        return repr(value)
    if id(value) in within:
        return "itself"
    if isinstance(value, Mapping):
        return {str(key): inner(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [inner(entry) for entry in value]
    if isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=repr)
    if isinstance(value, functools.partial):
        return {
            "function": inner(value.func),
            "arguments": inner(value.args),
            "keywords": inner(value.keywords),
        }
    if isinstance(value, type):
        own = {n: m for base in value.__mro__[::-1] if _is_users(base) for n, m in vars(base).items()}
        fields = getattr(value, "__dataclass_fields__", ())
        members = {
            n: m for n, m in own.items() if n not in fields and (n == "__call__" or not n.startswith("__"))
        }
        return {"kind": value.__qualname__} | ({"members": inner(members)} if members else {})
    if dataclasses.is_dataclass(value):
        return inner(type(value)) | {
            field.name: inner(getattr(value, field.name)) for field in dataclasses.fields(value)
        }
    if inspect.ismethod(value):
        return inner({"function": value.__func__, "of": value.__self__})
    function = value.fget if isinstance(value, property) else value
    if callable(function) and inspect.isfunction(function := inspect.unwrap(function)):
        if not _is_users(function):
            return {"kind": function.__qualname__}
        parts = {"defaults": [function.__defaults__, function.__kwdefaults__], "reads": _reads(function)}
        return {"kind": function.__qualname__, "source": identify(function), **inner(parts)}
    if hasattr(value, "__array__") and not inspect.ismodule(value):
        return _describe_array(np.asarray(value))
    if _is_users(type(value)) or isinstance(value, types.SimpleNamespace | argparse.Namespace):
        return inner(type(value)) | inner(getattr(value, "__dict__", {}))
    return inner(type(value))


def _reads(function: Any) -> dict[str, Any]:
    """The globals and closure variables that a function names, and what it names in a user's modules."""
    names = _names(function.__code__)
    read = {name: function.__globals__[name] for name in names if name in function.__globals__}
    read |= inspect.getclosurevars(function).nonlocals
    for name, value in read.items():
        if inspect.ismodule(value) and _is_users_module(value.__name__):
            read[name] = {
                attribute: vars(value)[attribute] for attribute in names if attribute in vars(value)
            }
    return read


def _is_users(code: Any) -> bool:
    return _is_users_module(code.__module__ or "")


def _is_users_module(name: str) -> bool:
    """Whether a module is neither this library, nor Python's, nor an installed package."""
    if name == "__main__":
        return True
    package, path = name.partition(".")[0], getattr(sys.modules.get(name), "__file__", None) or ""
    return package not in ("varde_jax", "jax", "jaxlib", *sys.stdlib_module_names) and "-packages" not in path


def _names(code: types.CodeType) -> list[str]:
    nested = (name for entry in code.co_consts if isinstance(entry, types.CodeType) for name in _names(entry))
    return sorted({*code.co_names, *nested})


@functools.lru_cache(maxsize=1024)
def _source(function: Any) -> str:
    """A hash of a function's source, without its comments, docstrings and layout."""
    try:
        parsed = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except SyntaxError:  # a lambda in the middle of an expression
        return _hash(inspect.getsource(function).encode())
    except OSError:  # typed at a prompt
        return _hash(repr(_instructions(function.__code__)).encode())
    for node in ast.walk(parsed):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return _hash(ast.unparse(parsed).encode())


def _instructions(code: types.CodeType) -> Any:
    constants = [
        _instructions(each) if isinstance(each, types.CodeType) else describe(each) for each in code.co_consts
    ]
    return code.co_code, code.co_names, constants


def _describe_array(value: Any) -> Any:
    if isinstance(value, jax.core.Tracer):
        raise TracedReadError(
            "a function in the problem or method reads a traced value from outside, where the library cannot follow "
            "it: make it a field of a Decision or Method subclass, or one of the problem's parameters"
        )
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
    if array.size > _SPELT_OUT or not np.isfinite(rounded).all():
        return {"shape": list(array.shape), "hash": _hash(rounded.tobytes())}
    if array.dtype.kind == "f":
        return np.reshape([float(f"{entry:.12g}") for entry in array.ravel()], array.shape).tolist()
    return array.tolist()


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
