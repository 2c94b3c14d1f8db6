"""A table whose rows are pytrees of numbers, packed side by side so that one scatter writes them all.

Under `jax.vmap` the runs' tables are addressed as one long table. XLA's batched gathers and scatters would
build a pair of indices for every row, and transpose what they write.
"""

import itertools
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from varde_jax.core.pytree import Pytree, static

EMPTY = 0
"""The row of something that does not exist yet. It is never written, so reading it needs no test."""


class Rows(Pytree):
    """`words` is [rows, width]. `fields` gives each leaf's shape and type, and `structure` their pytree."""

    words: Array
    structure: Any = static()
    fields: tuple[tuple[tuple[int, ...], Any], ...] = static()

    @classmethod
    def zeros(cls, rows: int, example: Any) -> Self:
        """A table of `rows` records shaped like `example`, whose leaves are int32 or floats."""
        leaves, structure = jax.tree.flatten(example)
        words = jnp.zeros((rows, sum(leaf.size for leaf in leaves)), int)
        return cls(words, structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves))

    def __len__(self) -> int:
        return len(self.words)

    def read(self, index: Array, part: str | None = None) -> Any:
        """The records at an index, or an array of them, in range. With `part`, only that attribute of them."""
        ends = list(itertools.accumulate((math.prod(shape) for shape, _ in self.fields), initial=0))
        numbers = jax.tree.unflatten(self.structure, range(len(self.fields)))
        numbers = numbers if part is None else getattr(numbers, part)
        if not (wanted := jax.tree.leaves(numbers)):
            return numbers
        first = ends[wanted[0]]
        words = _take(self.words, index, slice(first, ends[wanted[-1] + 1]))

        def leaf(number: int) -> Array:
            shape, dtype = self.fields[number]
            bits = words[..., ends[number] - first : ends[number + 1] - first].reshape(index.shape + shape)
            return lax.bitcast_convert_type(bits, dtype) if _is_float(dtype) else bits.astype(dtype)

        return jax.tree.map(leaf, numbers)

    def write(self, indices: Array, records: Any) -> Self:
        """The table with `records` at a vector of `indices`. Those past the end are not written."""
        word = self.words.dtype
        columns = [
            lax.bitcast_convert_type(leaf.astype(dtype), word) if _is_float(dtype) else leaf.astype(word)
            for leaf, (_, dtype) in zip(self.structure.flatten_up_to(records), self.fields, strict=True)
        ]
        columns = [column.reshape(len(indices), -1) for column in columns]
        return self.replace(words=_put(self.words, indices, columns))


def _take(table: Array, index: Array, columns: slice) -> Array:
    @custom_vmap
    def take(table: Array, index: Array) -> Array:
        return table.at[index, columns].get(mode="promise_in_bounds", wrap_negative_indices=False)

    @take.def_vmap
    def take_batched(runs: int, batched: list[bool], table: Array, index: Array) -> tuple[Array, bool]:
        if not batched[0]:
            return take(table, index), True
        index = index if batched[1] else index[None]
        starts = _starts(table).reshape(runs, *[1] * (index.ndim - 1))
        return take(table.reshape(-1, *table.shape[2:]), starts + index), True

    return take(table, index)


@custom_vmap
def _put(table: Array, indices: Array, columns: list[Array]) -> Array:
    return table.at[indices].set(jnp.concatenate(columns, axis=1), mode="drop", wrap_negative_indices=False)


@_put.def_vmap
def _put_batched(runs: int, batched: list[Any], *arguments: Any) -> tuple[Array, bool]:
    table, indices, columns = jax.tree.map(
        lambda x, own: x if own else jnp.broadcast_to(x, (runs, *x.shape)), list(arguments), list(batched)
    )
    rows = table.shape[1]
    # Step by step and then run by run, which is the order that a scan leaves its outputs in.
    indices = jnp.where(rows > indices.T, _starts(table) + indices.T, runs * rows).ravel()
    columns = [column.swapaxes(0, 1).reshape(len(indices), -1) for column in columns]
    return _put(table.reshape(runs * rows, -1), indices, columns).reshape(table.shape), True


def _starts(tables: Array) -> Array:
    if len(tables) * tables.shape[1] >= 2**31:
        raise ValueError(
            f"{len(tables):,} such trees take {tables.size * tables.dtype.itemsize / 1e9:,.1f} GB, "
            "more than one batch can address: search fewer at once, or set the method's max_nodes"
        )
    return jnp.arange(len(tables), dtype=jnp.int32) * tables.shape[1]


def _is_float(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.floating))
