"""VarDE for any goal, and for stopping. The decision variable is the goal's, over the margins of its claims."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from varde_jax.bandit.claims import Claims
from varde_jax.bandit.goals import Goal
from varde_jax.bandit.method import Arms, Method
from varde_jax.bandit.stopping.confidence import Confidence
from varde_jax.core import table
from varde_jax.core.score import score

SETTLED = 20
"""A claim counts as at most this many temperatures from the weakest, so that no arm's score can underflow."""

TAIL = 5
"""Beyond this many temperatures the smooth regret is an exponential, whose slopes keep their ratios under a shift."""

_FIRST_TEMPERATURE, _LAST_TEMPERATURE = 2.0, 0.1


def squared_influence(goal: Goal, claims: Claims, margins: Array) -> Array:
    """Each arm's wᵢ²: the decision variable's squared slopes in the margins of its claims, given in temperatures."""
    margins = jnp.where(claims.made, margins, jnp.inf)
    margins -= jnp.maximum(margins.min() - TAIL, 0)
    return claims._by_arm(jax.grad(goal.decision)(jnp.minimum(margins, TAIL + SETTLED)) ** 2)


class StoppingVarDE(Method):
    """`auto_varde` under `fixed_confidence`."""

    confidence: Confidence

    def select(self, state: Any, arms: Arms, key: Array) -> Array:
        claims, evidence, threshold = self.confidence.tests(arms.goal, arms.family, arms.moments, arms.step)
        progress = jnp.where(claims.made, jnp.sqrt(evidence / threshold), jnp.inf)
        least = progress.min()

        temperature = _FIRST_TEMPERATURE * (_LAST_TEMPERATURE / _FIRST_TEMPERATURE) ** jnp.minimum(least, 1)
        lead = jnp.where(progress > least, (progress - least) * jnp.sqrt(2 * jnp.min(threshold)), 0)
        squared = squared_influence(arms.goal, claims, TAIL + lead / temperature)

        count, _, variance = arms.family.normal(arms.moments).sample(arms.moments)
        return table.argmax(squared * score(1.0, variance / variance.max(), count))
