"""VarDE on the differences between arms that answer the same items."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from varde_jax.bandit.goals import Best, Goal, Top
from varde_jax.bandit.method import Arms, Method, Pull
from varde_jax.bandit.pairs import Pairs, margins_of_progress
from varde_jax.bandit.stopping.confidence import Confidence
from varde_jax.core.pytree import scale


class Answers(NamedTuple):
    """Each arm's rewards in the order of the items, [budget, K], and their differences."""

    rewards: Array
    pairs: Pairs


class PairedVarDE(Method):
    first_temperature: float = scale()
    last_temperature: float = scale()
    confidence: Confidence | None = None

    def serves(self, goal: Goal) -> bool:
        return isinstance(goal, Best | Top)

    def for_stopping(self, confidence: Confidence) -> Self:
        return self.replace(confidence=confidence)

    def init(self, arms: Arms, key: Array) -> Answers:
        return Answers(jnp.zeros((arms.budget, arms.size)), Pairs(*jnp.zeros((3, arms.size, arms.size))))

    def select(self, state: Answers, arms: Arms, key: Array) -> Array:
        differences = state.pairs.of_claims(arms.goal)
        if self.confidence is None:
            cooled = (self.last_temperature / self.first_temperature) ** (arms.step / arms.budget)
            margins = differences.standardised() / (self.first_temperature * cooled)
        else:
            margins = margins_of_progress(
                differences.progress(arms.goal, arms.family, self.confidence, arms.step)
            )
        arm, rival = differences.most_doubtful(arms.goal, margins)
        return jnp.where(arms.count[rival] < arms.count[arm], rival, arm)

    def update(self, state: Answers, arms: Arms, pull: Pull) -> Answers:
        item = pull.stats.count - 1
        rewards = state.rewards.at[item, pull.arm].set(pull.centred_reward)
        count, mean, squares = (table[pull.arm] for table in state.pairs)
        # Welford's update, for each arm that has answered this item too.
        is_shared = arms.count > item
        deviation = jnp.where(is_shared, pull.centred_reward - rewards[item] - mean, 0)
        count += is_shared
        shift = deviation / jnp.maximum(count, 1)
        rows = count, mean + shift, squares + deviation * (deviation - shift)
        tables = (
            table.at[pull.arm].set(row).at[:, pull.arm].set(sign * row)
            for table, row, sign in zip(state.pairs, rows, (1, -1, 1), strict=True)
        )
        return Answers(rewards, Pairs(*tables))

    def recommend(self, state: Answers, arms: Arms) -> Array:
        return arms.goal.answer(state.pairs.scores(arms.goal))

    def stops(self, state: Answers, arms: Arms, confidence: Confidence) -> Array:
        differences = state.pairs.of_claims(arms.goal)
        return jnp.all(
            differences.progress(arms.goal, arms.family, confidence, arms.step) > 1, where=differences.made
        )


def paired_varde() -> PairedVarDE:
    """`auto_varde` for arms whose n-th pulls are all on one item, as those of `from_csv(path, pair=...)` are.

    It judges each claim by the differences on the items that both of its arms have answered. It takes the claim with
    the largest w²/(n(n + 1)), and pulls whichever of its arms has answered fewer. Arms are ranked by their lead
    over one arm. It serves the best arm, `good` and `top`. A run keeps budget × K rewards, so keep a cap
    modest.
    """
    return PairedVarDE(3.5, 0.4)
