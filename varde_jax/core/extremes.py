"""Finding the largest or the smallest entry of each run's table.

On a CPU, XLA seldom vectorises a reduction of values and indices across the runs, and it is then ten times slower.
So there the comparisons are written out, row by row.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from varde_jax.core.fences import fence

NO_ENTRY = -1
"""What stands for the index in a table that holds a NaN."""

_LONGEST, _BLOCK = 64, 8
"""The longest table that is written out whole, and the entries in a block of a longer one."""


def first_extreme(*, largest: bool) -> Callable[[Array], Array]:
    """The function from a table to the lowest index of its largest or smallest entry, or to `NO_ENTRY`."""
    reduced, written_out = partial(_reduced, largest=largest), partial(_written_out, largest=largest)

    @custom_vmap
    def find(table: Array) -> Array:
        place = (lax.argmax if largest else lax.argmin)(table, 0, jnp.int32)
        return jnp.where((table != table).any(), NO_ENTRY, place)

    @find.def_vmap
    def find_batched(runs: int, batched: list[bool], table: Array) -> tuple[Array, bool]:
        return lax.platform_dependent(table.T, cpu=written_out, default=reduced), True

    return find


def _reduced(table: Array, largest: bool) -> Array:
    def better(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        first = _beats(a[0], b[0], largest) | ((a[0] == b[0]) & (a[1] < b[1]))
        return lax.select(first, a[0], b[0]), lax.select(first, a[1], b[1])

    if jnp.issubdtype(table.dtype, jnp.floating):
        worst = -jnp.inf if largest else jnp.inf
    else:
        worst = jnp.iinfo(table.dtype).min if largest else jnp.iinfo(table.dtype).max
    rows = lax.broadcasted_iota(jnp.int32, table.shape, 0)
    value, index = lax.reduce(
        (table, rows), (jnp.array(worst, table.dtype), jnp.int32(len(table))), better, (0,)
    )
    return jnp.where(value != value, NO_ENTRY, index)


@partial(jax.jit, static_argnames="largest")
def _written_out(table: Array, largest: bool) -> Array:
    """For [entries, runs]. A long table is searched twice: its blocks' extremes, and then the block that won."""
    size, runs = table.shape
    if size <= _LONGEST:
        value, index = _row_by_row(table, largest)
        return fence(jnp.where(value != value, NO_ENTRY, index))

    def extremes(rows: Array) -> Array:
        return fence(_row_by_row(rows.reshape(len(rows) // _BLOCK, _BLOCK, runs).swapaxes(0, 1), largest)[0])

    blocks = extremes(table[: size - size % _BLOCK])
    if size % _BLOCK:  # the last block overlaps the one before it, which wins their ties
        blocks = fence(jnp.concatenate([blocks, extremes(table[-_BLOCK:])]))
    block = _written_out(blocks, largest)
    start = jnp.clip(block * _BLOCK, 0, size - _BLOCK)
    first = fence(start * runs + jnp.arange(runs, dtype=jnp.int32))
    places = first + runs * jnp.arange(_BLOCK, dtype=jnp.int32)[:, None]
    entries = table.reshape(-1).at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return jnp.where(block == NO_ENTRY, NO_ENTRY, start + _written_out(fence(entries), largest))


def _row_by_row(table: Array, largest: bool) -> tuple[Array, Array]:
    value, index = table[0], jnp.zeros(table.shape[1:], jnp.int32)
    for place in range(1, len(table)):
        row = lax.index_in_dim(table, place, keepdims=False)
        better = _beats(row, value, largest)
        value, index = lax.select(better, row, value), lax.select(better, lax.full_like(index, place), index)
    return value, index


def _beats(entry: Array, other: Array, largest: bool) -> Array:
    """A NaN counts as better than any number, so that the search ends on it and reports `NO_ENTRY`."""
    return (entry > other if largest else entry < other) | (entry != entry)
