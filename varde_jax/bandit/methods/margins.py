"""VarDE for any goal, through the margins of its claims."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from varde_jax.bandit.families import shrunk_variances
from varde_jax.bandit.goals import Goal
from varde_jax.bandit.method import Arms, Method
from varde_jax.core import table
from varde_jax.core.pytree import scale
from varde_jax.core.score import score

_NEAR, _SETTLED = 5, 20


class Margins(Method):
    first_temperature: float = scale()
    last_temperature: float = scale()
    prior_weight: float = scale()
    tail_weight: float = scale()

    def serves(self, goal: Goal) -> bool:
        return True

    def least_budget(self, size: int) -> int:
        return 2 * size

    def select(self, state: Any, arms: Arms, key: Array) -> Array:
        count, claims = jnp.maximum(arms.count, 1).astype(float), arms.goal.claims(arms.moments.mean)
        variance, pooled = shrunk_variances(arms.moments, self.prior_weight)
        gap = jnp.clip(
            claims.margins(arms.moments.mean) * lax.rsqrt(jnp.where(pooled > 0, pooled, 1)), -1e12, 1e12
        )
        fewest = jnp.minimum(claims.sides(count)[0], count)
        squared_error = sum(claims.sides(variance / count)) + self.tail_weight * gap**2 / (
            fewest * (fewest + 1)
        )

        spent = jnp.minimum(arms.step / arms.budget, 1)
        coolness = (self.first_temperature / self.last_temperature) ** spent / self.first_temperature
        margins = jnp.where(claims.made, gap * coolness * lax.rsqrt(squared_error), jnp.inf)
        margins = jnp.minimum(margins - jnp.maximum(margins.min() - _NEAR, 0), _SETTLED)
        squared = claims.by_arm(jax.grad(arms.goal.decision)(margins) ** 2)

        warming = (arms.count.min() < 2) | (pooled == 0)
        return jnp.where(warming, arms.count.argmin(), table.argmax(squared * score(1.0, variance, count)))


def anytime_varde() -> Margins:
    return Margins(1.0, 1.0, 2.0, 2.0)
