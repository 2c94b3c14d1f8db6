"""`jit` for functions of a problem and a method, which never answers from code that has since changed.

JAX knows a function by its identity, so it misses an edited helper or global. Here a user's code is traced
again at every call, and compiled code is found by the program that the trace gives. The library's own code
does not change, so it is traced once.
"""

import functools
import hashlib
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, jaxprs_in_params
from jax.sharding import Mesh

from varde_jax.core import forks, snapshots
from varde_jax.core.keeping import Kept

_EDITION = jax.make_user_context()
"""All of JAX's caches of traces depend on this, a user's own `jit` and `lax.scan` included."""

_digests: WeakKeyDictionary[Jaxpr, str] = WeakKeyDictionary()
_editions = itertools.count()
_unchanging: ContextVar[tuple[int, Kept] | None] = ContextVar("unchanging", default=None)


def is_ours(value: object) -> bool:
    """Whether a pytree holds only the library's own classes and plain data, and so no code of a user's."""
    return _is_our_structure(jax.tree.structure(value))


def is_users(instance: object, name: str) -> bool:
    """Whether an attribute is defined in a class of a user's, and not inherited from the library."""
    return not _is_ours(next(kind for kind in type(instance).__mro__ if name in vars(kind)))


@functools.lru_cache(maxsize=256)
def _is_our_structure(structure: Any) -> bool:
    return _is_ours(structure)


def _is_ours(value: Any) -> bool:
    if isinstance(value, jax.tree_util.PyTreeDef):
        return all(map(_is_ours, (value.node_data(), *value.children())))
    if isinstance(value, type):
        return value in (tuple, list, dict, type(None)) or value.__module__.startswith("varde_jax.")
    if type(value) in (tuple, list):
        return all(map(_is_ours, value))
    return value is None or isinstance(value, str | int | float | np.dtype)


@contextmanager
def unchanging() -> Iterator[None]:
    """Take users' code to stay as it is within this block, so that it is traced only once for each shape."""
    forks.refuse_stranded()
    token = _unchanging.set(_unchanging.get() or (next(_editions), Kept()))
    try:
        with snapshots.copying():
            yield
    finally:
        _unchanging.reset(token)


@contextmanager
def afresh() -> Iterator[None]:
    """Trace within this block as if nothing had been traced before. Do nothing else in it, or that compiles too."""
    with unchanging(), _EDITION(_unchanging.get()[0]):  # type: ignore[index]
        yield


def traced_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit(function)` for a function of arrays that runs no code of a user's, and so is spared by `afresh`."""
    jitted = jax.jit(function)

    @functools.wraps(function)
    def spared(*arguments: object) -> Any:
        with _EDITION(None):
            return jitted(*arguments)

    return spared


@dataclass(frozen=True)
class Program:
    """A jaxpr that equals any other which does the same operations, whatever its names and its constants' values."""

    jaxpr: Jaxpr = field(compare=False)
    digest: str

    @classmethod
    def of(cls, jaxpr: Jaxpr) -> "Program":
        """The program of a jaxpr, without the constants that one holds from JAX 0.11."""
        if getattr(jaxpr, "consts", None):
            jaxpr = jaxpr.with_consts(())  # type: ignore[attr-defined, unused-ignore]
        return cls(jaxpr, digest(jaxpr))

    def __call__(self, constants: Sequence[object], *leaves: object) -> list[Any]:
        """Its outputs. As a function it is also held only weakly by JAX's caches, and so can be freed."""
        return jax.core.eval_jaxpr(self.jaxpr, constants, *leaves)


def equations(jaxpr: Any) -> Iterator[Any]:
    """A jaxpr's equations, at any depth."""
    for eqn in jaxpr.eqns:
        yield eqn
        for inner in jaxprs_in_params(eqn.params):
            yield from equations(inner)


def constants(jaxpr: Any) -> Iterator[Any]:
    """The numbers and arrays that a closed jaxpr holds, at any depth."""
    yield from getattr(jaxpr, "consts", ())
    for eqn in jaxpr.eqns:
        yield from (each.val for each in eqn.invars if isinstance(each, Literal))
        for inner in jax.tree.leaves(list(eqn.params.values())):
            if isinstance(inner, Jaxpr | ClosedJaxpr):
                yield from constants(inner)


def digest(value: object) -> str:
    """A hash of jaxprs, arrays and lists of them."""

    def text(value: Any) -> str:
        if isinstance(value, Program):
            return value.digest
        if isinstance(value, Jaxpr | ClosedJaxpr):
            jaxpr: Any = getattr(value, "jaxpr", value)
            if jaxpr not in _digests:
                _digests[jaxpr] = _hash("\n".join(lines(jaxpr)).encode())
            return _digests[jaxpr] + text(getattr(value, "consts", ()))
        if isinstance(value, Mesh):
            return f"{value!r}{[] if value.empty else value.device_ids.tolist()}"
        if isinstance(value, jax.core.Tracer):
            return f"tracer {id(value)}"
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            return text(jax.random.key_data(value))
        if hasattr(value, "__array__") and not isinstance(value, type):
            array = np.asarray(value)
            return f"{array.dtype}{array.shape}{_hash(array.tobytes())}"
        if hasattr(value, "random_bits"):  # a kind of key
            return str(value.name)
        if isinstance(value, tuple | list):
            return f"({','.join(map(text, value))})"
        return f"function {id(value)}" if callable(value) else repr(value)

    def lines(jaxpr: Jaxpr) -> Iterator[str]:
        numbers: dict[object, int] = {}

        def atoms(variables: Any) -> str:
            return " ".join(
                f"{text(v.val) if isinstance(v, Literal) else numbers.setdefault(v, len(numbers))}:{v.aval}"
                for v in variables
            )

        yield atoms([*jaxpr.constvars, *jaxpr.invars])
        for eqn in jaxpr.eqns:
            # Beside a jaxpr, a function is the source of that jaxpr or a rule for transforming it: it does not run.
            calls = any(True for _ in jaxprs_in_params(eqn.params))
            parameters = [
                f"{name}={text(each)}"
                for name, each in eqn.params.items()
                if not (calls and _is_label(name, each))
            ]
            yield f"{eqn.primitive.name}{parameters} {atoms(eqn.invars)} -> {atoms(eqn.outvars)}"
        yield atoms(jaxpr.outvars)

    return _hash(text(value).encode())


def _is_label(name: str, value: object) -> bool:
    is_function = (callable(value) and not isinstance(value, Mesh)) or hasattr(value, "call_wrapped")
    return is_function or name in ("name", "in_tree", "out_tree", "ft_in", "ft_out")


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class Trace(NamedTuple):
    """A function's jaxpr, and the shapes of what it returns. Traced values that it read are among its constants."""

    jaxpr: ClosedJaxpr
    out_info: Any


def require_repeatable(trace: Callable[[], Trace]) -> None:
    """Raise a `ValueError` if a user's code gives other constants when it is traced a second time.

    Within `unchanging`, a program is checked once, however many cells of a study have it.
    """
    with unchanging():
        first, (_, kept) = trace(), _unchanging.get()  # type: ignore[misc]
        kept.get((require_repeatable, digest(first.jaxpr)), lambda: _require_same(first, trace))


def _require_same(first: Trace, trace: Callable[[], Trace]) -> None:
    token = _unchanging.set(None)
    try:
        second = trace()
    finally:
        _unchanging.reset(token)
    if digest(list(constants(first.jaxpr))) != digest(list(constants(second.jaxpr))):
        raise ValueError(
            "your code gave other numbers when it was traced again, as a draw from NumPy or from `random` does. Such a "
            "draw is made once, and every step of every run would share it: draw with jax.random, from the key that "
            "the function is given"
        )


class Compiled(NamedTuple):
    """XLA's `executable`, and the `function` of a `Jitted`'s arguments that runs it."""

    executable: Any
    function: Callable[..., Any]

    def __call__(self, *arguments: object) -> Any:
        return self.function(*arguments)

    def bytes(self) -> int:
        """The memory that a call takes on each device."""
        account = self.executable.memory_analysis()
        return account.argument_size_in_bytes + account.temp_size_in_bytes + account.output_size_in_bytes


def _in_full_precision(function: Callable[..., Any]) -> Callable[..., Any]:
    """Unless a user has chosen otherwise. By default a GPU rounds the factors of a matrix product to 11 bits."""

    @functools.wraps(function)
    def precise(*arguments: object, **static: object) -> Any:
        with jax.default_matmul_precision(jax.default_matmul_precision.value or "highest"):
            return function(*arguments, **static)

    return precise


class Jitted:
    """Like `jax.jit(function)`. Its keyword arguments are static, and its positional ones are pytrees of arrays."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.plain, self._kept = _in_full_precision(function), Kept()

    def __call__(self, *arguments: object, **static: object) -> Any:
        if is_ours(arguments):
            return self._ours(arguments, static)(*arguments)
        trace, leaves = self._fresh(arguments, static), jax.tree.leaves(arguments)
        outputs = self._evaluating(trace)(trace.jaxpr.consts, *leaves)
        return jax.tree.unflatten(jax.tree.structure(trace.out_info), outputs)

    def trace(self, *arguments: object, **static: object) -> Trace:
        """The trace of the code as it is now."""
        if is_ours(arguments):
            traced = self._ours(arguments, static).trace(*arguments)
            return Trace(traced.jaxpr, traced.out_info)
        return self._fresh(arguments, static)

    def compile(self, options: dict[str, object], *arguments: object, **static: object) -> Compiled:
        """The code as it is now, compiled with XLA's `options`, as a function of arguments like these."""
        if is_ours(arguments):
            compiled = self._ours(arguments, static).lower(*arguments).compile(options)
            return Compiled(compiled, compiled)
        trace = self._fresh(arguments, static)
        constants = jax.tree.map(jax.numpy.array, trace.jaxpr.consts)
        structure = jax.tree.structure(trace.out_info)
        compiled = self._evaluating(trace).lower(constants, *jax.tree.leaves(arguments)).compile(options)
        return Compiled(
            compiled,
            lambda *given: jax.tree.unflatten(structure, compiled(constants, *jax.tree.leaves(given))),
        )

    # JAX keeps a function's traces and programs for as long as the function lives, so each has a function of its own.

    def _ours(self, arguments: tuple[object, ...], static: dict[str, object]) -> Any:
        return self._kept.get(
            _signature(arguments, static), lambda: jax.jit(self._named(self.plain, **static))
        )

    def _evaluating(self, trace: Trace) -> Any:
        program = Program.of(trace.jaxpr.jaxpr)
        return self._kept.get(program, lambda: jax.jit(self._named(program)))

    def _fresh(self, arguments: tuple[object, ...], static: dict[str, object]) -> Trace:
        with afresh():
            _, kept = _unchanging.get()  # type: ignore[misc]
            function = kept.get(
                (self, _signature(arguments, static)), lambda: self._named(self.plain, **static)
            )
            return Trace(*jax.make_jaxpr(function, return_shape=True)(*arguments))

    def _named(self, function: Callable[..., Any], /, **keywords: object) -> Any:
        bound: Any = functools.partial(function, **keywords)
        bound.__name__ = self.plain.__name__
        return bound


def _signature(arguments: tuple[object, ...], static: dict[str, object]) -> Hashable:
    # A structure's hash tells a user's dataclasses apart, where its equality may not.
    leaves, structure = jax.tree.flatten(arguments)
    return hash(structure), *[getattr(leaf, "shape", ()) for leaf in leaves], *static.items()
