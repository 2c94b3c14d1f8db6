"""EB-TCε: the empirical best as leader, and a challenger by transportation cost."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from varde_jax.bandit.goals import Best, Goal, Good
from varde_jax.bandit.method import Arms, Method, Pull
from varde_jax.core import checks
from varde_jax.core.pytree import scale
from varde_jax.core.random import own_bits

MOST_ARMS = 2000
"""It keeps a number for each pair of arms."""


class EBTC(Method):
    """Its state is each ordered pair's balance, which counts this step already, and this step's choice."""

    epsilon: float | None = scale()

    def serves(self, goal: Goal) -> bool:
        if self.epsilon is None and type(goal) is Best:
            raise ValueError(
                "eb_tc needs an ε above 0: give it epsilon, or give the bandit goal=bandit.good(epsilon)"
            )
        return isinstance(goal, Best)

    def check(self, size: int, budget: int) -> None:
        super().check(size, budget)
        checks.integer("the number of arms for eb_tc", size, low=2, high=MOST_ARMS)

    def init(self, arms: Arms, key: Array) -> Any:
        return jnp.zeros((arms.size, arms.size)), jnp.int32(0)

    def resume(self, arms: Arms, key: Array) -> Any:
        """The balances are not known, and one drawn from (−1, 0] gives each of a pair its share on average."""
        return self._next(jnp.full((arms.size, arms.size), -own_bits(key).at(arms.step).uniform()), arms)

    def select(self, state: Any, arms: Arms, key: Array) -> Array:
        return jnp.where(arms.count.min() < 1, arms.count.argmin(), state[1])

    def update(self, state: Any, arms: Arms, pull: Pull) -> Any:
        return self._next(state[0], arms)

    def _next(self, balances: Array, arms: Arms) -> tuple[Array, Array]:
        epsilon: Any = (
            arms.goal.epsilon if self.epsilon is None and isinstance(arms.goal, Good) else self.epsilon
        )
        count, mean, leader = (
            jnp.maximum(arms.count, 1).astype(float),
            arms.moments.mean,
            arms.moments.mean.argmax(),
        )
        costs = (mean[leader] - mean + epsilon) * lax.rsqrt(1 / count[leader] + 1 / count)
        challenger = jnp.where(jnp.arange(arms.size) == leader, jnp.inf, costs).argmin()
        balance = balances[leader, challenger] + count[leader] / (count[leader] + count[challenger])
        kept = jnp.where(arms.count.min() < 1, 0, balance - (balance >= 0))
        return balances.at[leader, challenger].set(kept), jnp.where(balance >= 0, challenger, leader).astype(
            jnp.int32
        )


def eb_tc(*, epsilon: float | None = None) -> EBTC:
    """EB-TCε (Jourdan, Degenne and Kaufmann, NeurIPS 2023), with adaptive shares, for up to 2,000 arms.

    After one round, the challenger C of the leader L has the least (m_L − mⱼ + ε)/√(1/N_L + 1/Nⱼ). Of the steps at
    which these two meet, C gets the share N_L/(N_L + N_C), by tracking. It serves at a fixed budget too.

    Args:
        epsilon: ε, in units of reward. By default that of the goal, which must then be `good(epsilon)`.
    """
    return EBTC(None if epsilon is None else checks.positive("epsilon", epsilon))
