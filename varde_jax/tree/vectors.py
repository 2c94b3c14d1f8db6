"""Reductions over a node's actions or an edge's outcomes.

Short vectors are reduced entry by entry. XLA then fuses a whole selection rule into one loop over the runs,
where each reduction of its own would be a kernel with an inner loop too short to vectorise.
"""

import functools

import jax.numpy as jnp
from jax import Array

from varde_jax.core.fences import materialise

SHORT = 12
"""The longest vector that is written out."""

NO_ACTION = -1
"""What stands for an action where there is none to take."""


def total(values: Array) -> Array:
    """The sum of the entries. That of flags is their count."""
    values = values.astype(jnp.int32) if values.dtype == bool else values
    if len(values) > SHORT:
        return values.sum(axis=0, dtype=values.dtype)
    return functools.reduce(jnp.add, _entries(values))


def largest(values: Array, among: Array | bool = True) -> Array:
    """The largest of the entries that `among` marks, and −∞ if it marks none."""
    values = jnp.where(among, values, -jnp.inf)
    if len(values) > SHORT:
        return values.max(axis=0)
    # One instruction, where `maximum` takes several to pass NaNs on.
    return functools.reduce(lambda a, b: jnp.where(a > b, a, b), _entries(values))


def best(values: Array, among: Array) -> Array:
    """Marks the entries that tie for the largest of those that `among` marks."""
    # Computed twice, a value may be rounded in two ways, and then not even equal itself.
    values = materialise(values)
    return among & (values >= largest(values, among))


def entry(values: Array, index: Array) -> Array:
    """`values[index]`, for whole numbers and an index in range."""
    if len(values) > SHORT:
        return values[index]
    # By masks: on a CPU, a chain of selects becomes branches, which a random index makes hard to predict.
    return functools.reduce(
        jnp.bitwise_or, (value & -((1 << index) >> place & 1) for place, value in enumerate(_entries(values)))
    )


def with_entry(values: Array, index: Array, value: Array) -> Array:
    """`values.at[index].set(value)`, for whole numbers. An index one past the end changes nothing."""
    places = jnp.arange(len(values), dtype=jnp.int32)
    if len(values) > SHORT:
        return jnp.where(places == index, value, values)
    # By masks, as in `entry`.
    return values ^ (values ^ value) & -((1 << index) >> places & 1)


def pick(weights: Array, uniform: Array) -> Array:
    """An index drawn in proportion to `weights`, by a draw from [0, 1).

    Rounding never picks an entry of weight 0. If there is no other, or a weight is NaN, it is `NO_ACTION`.
    """
    weights = weights.astype(float)
    target = uniform * total(weights)
    if len(weights) > SHORT:
        reached = (weights > 0) & (jnp.cumsum(jnp.pad(weights[:-1], (1, 0))) <= target)
        return jnp.where(reached, jnp.arange(len(weights), dtype=jnp.int32), NO_ACTION).max()
    index, before = jnp.int32(NO_ACTION), jnp.zeros(())
    for place, weight in enumerate(_entries(weights)):
        index = jnp.where((weight > 0) & (before <= target), place, index)
        before += weight
    return materialise(index)


def _entries(values: Array) -> list[Array]:
    return [values[place] for place in range(len(values))]
