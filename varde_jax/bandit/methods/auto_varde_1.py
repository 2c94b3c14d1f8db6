"""Version 1 of `auto_varde`. Stored studies and live files go on with it, so its choices must not change."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from varde_jax.bandit.method import Arms
from varde_jax.bandit.methods.margins import SETTLED
from varde_jax.bandit.methods.pooling import FARTHEST, Pooling
from varde_jax.core.score import score


class AutoVarDE(Pooling):
    """`auto_varde` says how it differs from version 2."""

    def scores(self, arms: Arms, per_unit: Array, skew: Array) -> Array:
        count, leader = jnp.maximum(arms.count, 1), arms.leader()
        degrees = count - 1 + self.prior_weight
        gap = jnp.minimum((arms.moments.mean[leader] - arms.moments.mean) * per_unit, FARTHEST)
        shrunk = (arms.moments.squares * per_unit**2 + self.prior_weight) / degrees
        variance = self.moved(shrunk, skew * gap, shrunk[leader])
        squared_error = (variance * degrees + self.prior_weight * gap**2) / (degrees * count)
        squared_error += variance[leader] / count[leader]

        margins = jnp.minimum(gap * self.coolness(arms) * lax.rsqrt(squared_error), SETTLED)
        is_leader = jnp.arange(arms.size) == leader
        squared = jnp.where(is_leader, 0, jax.grad(arms.goal.decision)(margins) ** 2)
        squared = jnp.where(is_leader, squared.sum(), squared)
        return (1 if self.ablation == "variance_only" else squared) * score(1.0, variance, count)
