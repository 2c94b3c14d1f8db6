"""What the rules share that treat estimated variances as the true ones of normal arms."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from varde_jax.bandit.method import Arms, Method
from varde_jax.core import checks, table
from varde_jax.core.fences import materialise
from varde_jax.core.moments import Moments
from varde_jax.core.pytree import Pytree, scale, static

LEAST_GAP, LEAST_VARIANCE, LARGEST_GAP = 1e-5, 1e-8, 1e5
"""Bounds in pooled units. At a tie or a constant arm they give a rule its limit, in place of 0/0."""


def shrunk_variances(moments: Moments, prior_weight: Any) -> tuple[Array, Array]:
    """Each arm's variance as a multiple of the pooled one, and the pooled one, which is 0 if no arm has varied.

    With S the squared deviations, the pooled variance is v̄ = Σ Sᵢ / Σ (Nᵢ − 1), and an arm's is
    (Sᵢ + ν·v̄) / (Nᵢ − 1 + ν) for a prior weight ν.
    """

    def freedom(moments: Moments) -> Array:
        return jnp.maximum(moments.count - 1, 0).astype(float)

    pooled = materialise(table.total(moments.squares) / jnp.maximum(table.total(freedom(moments)), 1))

    def shrunk(moments: Moments, shared: tuple[Array, Array]) -> Array:
        unit, weight = shared
        degrees = jnp.maximum(freedom(moments) + weight, LEAST_VARIANCE)
        return jnp.maximum((moments.squares / unit + weight) / degrees, LEAST_VARIANCE)

    return table.each(shrunk, moments, (jnp.where(pooled > 0, pooled, 1), prior_weight)), pooled


class Field(Pytree):
    """The arms as a rule sees them. The unit of reward is the pooled deviation.

    Attributes:
        leader: The arm with the highest mean.
        arm: Each arm's number.
        gap: Each arm's distance below the leader, kept positive.
        variance: The variance of each arm's rewards, kept positive.
        count: The pulls of each arm, as floats and at least 1.
    """

    leader: Array
    arm: Array
    gap: Array
    variance: Array
    count: Array

    def of_leader(self, values: Array) -> Array:
        """The leader's entry of a table."""
        return materialise(table.read(values, self.leader))

    def each(self, function: Callable[..., Array], *scalars: Array, tables: tuple[Array, ...] = ()) -> Array:
        """`function(self, *scalars, *tables)`, for one that works arm by arm, as one kernel: see `table.each`."""

        def apply(own: Any, shared: Any) -> Array:
            return function(own[0].replace(leader=shared[0]), *shared[1:], *own[1:])

        return table.each(apply, (self.replace(leader=None), *tables), (self.leader, *scalars))

    def of_rivals(self, values: Array, leader: Any) -> Array:
        """A table with `leader` as the leader's entry."""
        return jnp.where(self.arm == self.leader, leader, values)


class PlugIn(Method):
    """A rule that needs the arms' moments alone, so it can take over from any pulls. A subclass defines `choose`.

    The arm with the fewest pulls goes first while it has fewer than `warm_rounds`, or no arm's rewards have varied.
    """

    prior_weight: float = scale()
    warm_start: int = static()
    warm_share: float = static()

    def warm_rounds(self, size: int, budget: int) -> int:
        """The pulls that each arm gets before the rule begins."""
        return max(self.warm_start, int(self.warm_share * budget / size))

    def choose(self, field: Field, key: Array) -> Array:
        """The arm to pull after the warm start."""
        raise NotImplementedError

    def select(self, state: Any, arms: Arms, key: Array) -> Array:
        variance, pooled = shrunk_variances(arms.moments, self.prior_weight)
        means = materialise(arms.moments.mean)
        leader = jnp.maximum(table.argmax(means), 0)  # a NaN mean is the run's to report
        unit = materialise(lax.rsqrt(jnp.where(pooled > 0, pooled, 1)))
        field = Field(
            leader,
            jnp.arange(arms.size, dtype=jnp.int32),
            table.each(
                lambda mean, top: jnp.clip((top[0] - mean) * top[1], LEAST_GAP, LARGEST_GAP),
                means,
                (table.read(means, leader), unit),
            ),
            variance,
            jnp.maximum(arms.count, 1).astype(float),
        )
        fewest = table.argmin(arms.count)
        warming = (table.read(arms.count, fewest) < self.warm_rounds(arms.size, arms.budget)) | (pooled == 0)
        return jnp.where(warming, fewest, self.choose(field, key))


def checked(prior_weight: float, warm_start: int, warm_share: float) -> tuple[float, int, float]:
    """The settings of a `PlugIn`, from a user's."""
    if checks.is_traced(warm_share):
        raise ValueError("warm_share is fixed at compile time: it cannot be traced or differentiated")
    return (
        checks.number("prior_weight", prior_weight, low=0),
        checks.integer("warm_start", warm_start, low=2),
        checks.probability("warm_share", warm_share),
    )
