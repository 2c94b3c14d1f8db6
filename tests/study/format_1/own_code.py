"""The user's code of `stored_with_own_code` and `live_with_own_code.json`."""

import jax
import jax.numpy as jnp

from varde_jax import bandit


def noisy(key, arm):
    return 0.1 * arm + 0.3 * jax.random.normal(key)


class Optimist(bandit.Method):
    weight: float

    def select(self, state, arms, key):
        bonus = self.weight / jnp.sqrt(jnp.maximum(arms.count, 1))
        return jnp.where(arms.step < arms.size, arms.step, jnp.argmax(arms.mean + bonus))


STUDY = {"problems": {"p": bandit.custom(noisy, [0, 0.1, 0.2])}, "budgets": 20}
