"""Finding the first largest or smallest entry of each run's table, [entries, runs], on a CPU.

XLA seldom vectorises a reduction of values and indices there, and it is then ten times slower. So the comparisons are
written out, row by row.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from varde_jax.backend.xla.layout import fence
from varde_jax.core.table import NO_ENTRY

_LONGEST, _BLOCK = 64, 8
"""The longest table that is written out whole, and the entries in a block of a longer one."""


@partial(jax.jit, static_argnames=("largest", "refuses_nan"))
def place_of_extreme(table: Array, largest: bool, refuses_nan: bool) -> Array:
    """The first NaN wins, or gives `NO_ENTRY`. A long table is searched by its blocks' extremes, and then in one."""
    size, runs = table.shape
    if size <= _LONGEST:
        value, index = _row_by_row(table, largest)
        return fence(jnp.where(refuses_nan & (value != value), NO_ENTRY, index), True)

    def extremes(rows: Array) -> Array:
        return fence(
            _row_by_row(rows.reshape(len(rows) // _BLOCK, _BLOCK, runs).swapaxes(0, 1), largest)[0], True
        )

    blocks = extremes(table[: size - size % _BLOCK])
    if size % _BLOCK:  # the last block overlaps the one before it, which wins their ties
        blocks = fence(jnp.concatenate([blocks, extremes(table[-_BLOCK:])]), True)
    block = place_of_extreme(blocks, largest, refuses_nan)
    start = jnp.clip(block * _BLOCK, 0, size - _BLOCK)
    first = fence(start * runs + jnp.arange(runs, dtype=jnp.int32), True)
    places = first + runs * jnp.arange(_BLOCK, dtype=jnp.int32)[:, None]
    entries = table.reshape(-1).at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return jnp.where(
        block == NO_ENTRY, NO_ENTRY, start + place_of_extreme(fence(entries, True), largest, False)
    )


def _row_by_row(table: Array, largest: bool) -> tuple[Array, Array]:
    """From the last row to the first, so that an entry need only be as good as the best so far, or be NaN."""
    value, index = table[-1], jnp.full(table.shape[1:], len(table) - 1, jnp.int32)
    for place in reversed(range(len(table) - 1)):
        row = lax.index_in_dim(table, place, keepdims=False)
        better = (row >= value if largest else row <= value) | (row != row)
        value, index = lax.select(better, row, value), lax.select(better, lax.full_like(index, place), index)
    return value, index
