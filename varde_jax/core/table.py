"""Operations on one run's tables that stay fast when the run is batched.

A table is a flat array, one entry per arm, say. Under `jax.vmap` these operations keep the runs on the last
axis, where an argmax vectorises across runs, and reach an entry through one flat index. Their results equal
those of plain indexing, for a batch of fewer than 2³¹ entries. They cannot be used inside a function given to
`jax.grad`. To spread a batch of your own over devices, use `jax.shard_map`: explicit sharding is not supported.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.typing import ArrayLike

from varde_jax.core.extremes import NO_ENTRY, first_extreme
from varde_jax.core.fences import fence, steps
from varde_jax.core.random import Stream

__all__ = ["argmax", "read", "write"]

T = TypeVar("T")
C = TypeVar("C")

_first_largest, _first_smallest = first_extreme(largest=True), first_extreme(largest=False)


def read(tables: T, index: ArrayLike) -> T:
    """`table[index]`, for a table or each table of a pytree. The index must be in [0, size)."""
    return jax.tree.map(lambda table: _read(table, jnp.asarray(index, jnp.int32)), tables)


def write(tables: T, index: ArrayLike, entries: Any) -> T:
    """`table.at[index].set(entry)`, for a table or each table of a pytree. The index must be in [0, size)."""
    return jax.tree.map(
        lambda table, entry: _write(table, jnp.asarray(index, jnp.int32), jnp.asarray(entry, table.dtype)),
        tables,
        entries,
    )


def argmax(table: Array) -> Array:
    """The lowest index of the largest entry, or −1 if an entry is NaN."""
    return _first_largest(_comparable(table))


def argmin(table: Array) -> Array:
    """The lowest index of the smallest entry, or −1 if an entry is NaN."""
    return _first_smallest(_comparable(table))


def least(table: Array) -> Array:
    """The smallest entry of a table of floats, or NaN if an entry is."""
    index = argmin(table)
    return jnp.where(index == NO_ENTRY, jnp.nan, read(table, jnp.maximum(index, 0)))


def each(function: Callable[[T, C], Array], tables: T, scalars: C) -> Array:
    """`function(tables, scalars)`, for one that works entry by entry and takes all arrays through its arguments.

    Under `jax.vmap` it is one kernel with the runs on the last axis. Plain vmap would put them first wherever a
    scalar meets a table, and transpose.
    """

    @custom_vmap
    def apply(tables: T, scalars: C) -> Array:
        return function(tables, scalars)

    @apply.def_vmap
    def apply_batched(runs: int, batched: list[Any], tables: T, scalars: C) -> tuple[Array, bool]:
        tables = jax.tree.map(lambda x, own: _runs_last(x, own, runs), tables, batched[0])
        scalars = jax.tree.map(lambda x, own: fence(x) if own else x, scalars, batched[1])
        return fence(function(tables, scalars)).T, True

    return apply(*jax.tree.map(jnp.asarray, (tables, scalars)))


@custom_vmap
def total(table: Array) -> Array:
    """The sum of the entries."""
    return table.sum()


@total.def_vmap
def _total_batched(runs: int, batched: list[bool], table: Array) -> tuple[Array, bool]:
    return table.T.sum(axis=0), True


def repeat(
    body: Callable[[C, T, Array], T], constants: C, state: T, start: Any, stop: Any, *, long: bool = False
) -> T:
    """Apply `state = body(constants, state, step)` for each step in [start, stop).

    Under `jax.vmap` this is a loop over a batched body with the runs on the last axis, and `step` stays one
    scalar for all of them, so a `lax.cond` on it skips real work. With Python ints as bounds the loop is a
    `lax.scan`. `body` must take all arrays through its arguments, and the runs must share the bounds.
    A `long` loop is one of `fences.steps`.
    """
    fixed = isinstance(start, int) and isinstance(stop, int)

    def loop(step_function: Callable[..., T], constants: C, state: T, bounds: tuple[Any, ...]) -> T:
        def one_step(step: Array, state: T) -> T:
            return step_function(constants, state, step.astype(jnp.int32))

        first, last = bounds or (start, stop)
        return steps(one_step, first, last, state) if long else lax.fori_loop(first, last, one_step, state)

    @custom_vmap
    def run(constants: C, state: T, bounds: tuple[Any, ...]) -> T:
        return loop(body, constants, state, bounds)

    @run.def_vmap
    def run_batched(runs: int, batched: list[Any], constants: C, state: T, bounds: Any) -> tuple[T, Any]:
        axes = jax.tree.map(lambda own: -1 if own else None, batched[0])
        constants = jax.tree.map(lambda x, own: jnp.moveaxis(x, 0, -1) if own else x, constants, batched[0])
        state = jax.tree.map(lambda x, own: _runs_last(x, own, runs), state, batched[1])
        state = loop(jax.vmap(body, in_axes=(axes, -1, None), out_axes=-1), constants, state, bounds)
        return jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), state), jax.tree.map(lambda _: True, state)

    return run(constants, state, () if fixed else (jnp.int32(start), jnp.int32(stop)))


def permutation(stream: Stream, size: int) -> Array:
    """A uniformly random order of range(size), by Fisher and Yates's shuffle: XLA's sort is slow on CPU."""

    def insert(stream: Stream, order: Array, last: Array) -> Array:
        place = stream.at(last).below(last + 1)
        return write(write(order, last, read(order, place)), place, last)

    return repeat(insert, stream, jnp.zeros(size, jnp.int32), 1, size)


@custom_vmap
def _read(table: Array, index: Array) -> Array:
    return _at(table, index).get(**_IN_BOUNDS)


@_read.def_vmap
def _read_batched(runs: int, batched: list[bool], table: Array, index: Array) -> tuple[Array, bool]:
    if batched[0]:
        table = jnp.moveaxis(table, 0, -1)
        if batched[1]:
            # Fused into its readers, a look-up would make XLA copy the table before the next write.
            return lax.optimization_barrier(
                _at(table.reshape(-1), _flat(index, runs)).get(**_IN_BOUNDS)
            ), True
        return lax.optimization_barrier(fence(_at(table, index).get(**_IN_BOUNDS))), True
    return _at(table, index).get(**_IN_BOUNDS), True


@custom_vmap
def _write(table: Array, index: Array, entry: Array) -> Array:
    return _at(table, index).set(entry, **_IN_BOUNDS)


@_write.def_vmap
def _write_batched(runs: int, batched: list[bool], table: Array, index: Array, entry: Array) -> Any:
    table = _runs_last(table, batched[0], runs)
    if batched[1]:
        flat = _at(table.reshape(-1), _flat(index, runs)).set(entry, unique_indices=True, **_IN_BOUNDS)
        return flat.reshape(table.shape).T, True
    return _at(table, index).set(entry, **_IN_BOUNDS).T, True


_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def _comparable(table: Array) -> Array:
    table = jnp.asarray(table)
    if table.ndim != 1 or not table.size:
        raise ValueError(f"a table must be a flat array with at least one entry, got shape {table.shape}")
    return table.astype(jnp.int32) if table.dtype == jnp.bool_ else table


def _at(table: Array, index: Array) -> Any:
    return jnp.asarray(table).at[index]


def _flat(index: Array, runs: int) -> Array:
    return fence(index * runs + jnp.arange(runs, dtype=jnp.int32))


def _runs_last(array: Array, batched: bool, runs: int) -> Array:
    return (
        jnp.moveaxis(array, 0, -1)
        if batched
        else jnp.broadcast_to(jnp.expand_dims(array, -1), (*jnp.shape(array), runs))
    )
