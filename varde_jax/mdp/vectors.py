"""The numbers of one state's actions, in the form that is fastest for the number of actions.

A row is a pytree. With few actions it is a tuple of scalars, so that a batched step has no short axis and
vectorises across runs. With many it is one vector, so that the code does not grow. Use `each` for arithmetic.
"""

from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from varde_jax.mdp.batching import entry, fused_entry, materialise

Row = Any

MOST_UNROLLED = 8

each = jax.tree.map


def read(table: Array, state: Array, actions: int) -> Row:
    """A state's row of a table [pairs]."""
    return from_vector(entry(table.reshape(-1, actions), state))


def read_columns(table: Array, state: Array, actions: int) -> list[Row]:
    """A state's row of each column of a table [pairs, columns], by one look-up."""
    columns = table.shape[1]
    block = entry(table.reshape(-1, actions * columns), state)
    if actions > MOST_UNROLLED:
        return list(block.reshape(actions, columns).T)
    return [tuple(block[action * columns + column] for action in range(actions)) for column in range(columns)]


def read_largest(table: Array, state: Array, actions: int) -> Array:
    """The largest of a state's row of the first column of a table [pairs, columns], which holds no NaN.

    One kernel looks it up and reduces it, so the row is never copied.
    """
    columns = table.shape[1]
    block = fused_entry(table.reshape(-1, actions * columns), state)
    if actions > MOST_UNROLLED:
        return materialise(block[::columns].max())
    row = (block[action * columns] for action in range(actions))
    return materialise(reduce(lambda a, b: jnp.where(a > b, a, b), row))


def from_vector(vector: Array) -> Row:
    return tuple(vector) if len(vector) <= MOST_UNROLLED else vector


def to_vector(row: Row) -> Array:
    return jnp.stack(row) if isinstance(row, tuple) else row


def largest(row: Row) -> Array:
    return reduce(jnp.maximum, row) if isinstance(row, tuple) else row.max()


def total(row: Row) -> Array:
    return reduce(jnp.add, row) if isinstance(row, tuple) else row.sum()


def argmax(row: Row) -> Array:
    """The lowest action with the largest entry."""
    top = largest(row)
    return _passed(_running(each(lambda x: (x == top).astype(jnp.int32), row)), 0)


def pick(weights: Row, uniform: Array) -> Array:
    """An action with a chance in proportion to its weight, from a draw in [0, 1).

    If no weight is positive, or one is NaN, the result is −1, which is no action.
    """
    sums = _running(weights)
    return jnp.where(sums[-1] > 0, _passed(sums, uniform * sums[-1]), -1)


def _running(row: Row) -> Row:
    return tuple(total(row[: i + 1]) for i in range(len(row))) if isinstance(row, tuple) else jnp.cumsum(row)


def _passed(sums: Row, level: Any) -> Array:
    return total(each(lambda x: (x <= level).astype(jnp.int32), sums[:-1])).astype(jnp.int32)
