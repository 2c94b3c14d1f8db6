"""Arms that answer the same items, compared item by item. `docs/proofs.md` has the proofs."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from varde_jax.bandit.claims import Beats
from varde_jax.bandit.families import Bounded, Family, Sample, UnknownVariances
from varde_jax.bandit.goals import Best, Goal
from varde_jax.bandit.method import Arms, Pull
from varde_jax.bandit.rule import Belief, Known, Tested
from varde_jax.bandit.stopping.confidence import Confidence
from varde_jax.core.score import score
from varde_jax.core.types import Real

FIRST_ITEMS = 5
"""The items that every arm answers before any is preferred."""

_STAKES = tuple(np.geomspace(0.9, 0.002, 16).tolist())


class Pairs(NamedTuple):
    """For arms a and b, [K, K]: the items that both answered, and the mean and squared deviations of a less b."""

    count: Array  # type: ignore[assignment]
    mean: Array
    squares: Array

    def scores(self, goal: Goal) -> Array:
        """Each arm's lead over one arm, which takes the items' own difficulty out; −∞ if they share no item.

        That arm is the one with the most items. For the best arm it is one that beats all others directly, if any does.
        """
        items = self.count.diagonal()
        beats_all = (((self.mean >= 0) & (self.count > 0)) | (items == 0)).all(axis=1) & isinstance(
            goal, Best
        )
        reference = jnp.where(beats_all, items + items.max(), items).argmax()
        return jnp.where(self.count[:, reference] > 0, self.mean[:, reference], -jnp.inf)

    def expecting(self, count: Array) -> "Pairs":
        """As if each pair had answered `count` items, and the pending ones had paid what was expected."""
        return Pairs(count, self.mean, self.squares * count / jnp.maximum(self.count, 1))

    def of_claims(self, goal: Goal) -> "Differences":
        """The differences that the current answer makes claims about."""
        claims = goal.claims(self.scores(goal))
        assert isinstance(claims, Beats)
        arms, slack = jnp.atleast_1d(claims.arms), 0 if claims.slack is None else claims.slack
        return Differences(
            arms, jnp.atleast_2d(claims.made), self.count[arms], self.mean[arms] + slack, self.squares[arms]
        )


class Differences(NamedTuple):
    """For M `arms` against each arm, [M, K]: whether a claim is `made`, and its items, gap and squared deviations."""

    arms: Array
    made: Array
    count: Array  # type: ignore[assignment]
    gap: Array
    squares: Array

    def progress(self, goal: Goal, family: Family, confidence: Confidence, step: Array) -> Array:
        """Each claim's evidence over its threshold."""
        count, tests = jnp.maximum(self.count, 1), goal.tests(self.made.shape[1])
        if confidence.proven and isinstance(family, Bounded):
            unit = family.high - family.low
            total, squares = count * self.gap / unit, (self.squares + count * self.gap**2) / unit**2
            stakes = jnp.array(_STAKES)
            wealths = stakes * total[..., None] + (jnp.log1p(-stakes) + stakes) * squares[..., None]
            evidence = jax.nn.logsumexp(wealths, axis=-1) - np.log(len(_STAKES))
            return jnp.maximum(evidence, 0) / (np.log(tests) - jnp.log(confidence.delta))
        normal, sample = UnknownVariances(), Sample(count, self.gap, self.squares / count)
        evidence = count * normal.divergence(sample, jnp.maximum(self.gap, 0))
        threshold = confidence.threshold(normal, (sample,), tests=tests, size=tests, step=step)
        return jnp.where(self.count < FIRST_ITEMS, 0, evidence / threshold)


class Compared(Known):
    """A measurement is one more item for the two arms of a claim, of the `items` that there are."""

    differences: Differences
    items: Real

    def gain(self, squared_influence: Array) -> Array:
        """The margins are in temperatures, and so the variance of an item's difference is the same for all."""
        count = self.differences.count
        gains = squared_influence * score(1.0, 1.0, jnp.maximum(count, 1))
        gains = jnp.where(count < FIRST_ITEMS, FIRST_ITEMS - count, gains)
        return jnp.where(self.made & (count < self.items), gains, -1)

    def explained(self, squared_influence: Array) -> dict[str, Array]:
        """Of each arm's difference from the answer, which has none of its own."""
        parts = (
            jnp.sqrt(squared_influence),
            self.squared_error * self.differences.count,
            self.gain(squared_influence),
        )
        largest = (jnp.where(self.made, each, 0).max(axis=0) for each in parts)
        return dict(zip(("influence", "variance", "score"), largest, strict=True))

    def arm(self, gains: Array) -> Array:
        """Of the claim with the largest gain, whichever arm has answered fewer items."""
        row, rival = jnp.divmod(gains.argmax(), gains.shape[1])
        arm = self.differences.arms[row]
        return jnp.where(self.arms.count[rival] < self.arms.count[arm], rival, arm)


class Answers(NamedTuple):
    """Each arm's rewards in the order of the items, [budget, K], their differences, and the `items` to be had."""

    rewards: Array
    pairs: Pairs
    items: Real = math.inf


class Shared(Belief):
    """Every arm's n-th pull is on the same item."""

    confidence: Confidence | None = None

    def init(self, arms: Arms) -> Answers:
        return Answers(jnp.zeros((arms.budget, arms.size)), Pairs(*jnp.zeros((3, arms.size, arms.size))))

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
        return state._replace(rewards=rewards, pairs=Pairs(*tables))

    def known(self, state: Answers, arms: Arms) -> Compared:
        """The standard errors are as in `auto_varde`. A threshold counts as four of them, as it nearly is."""
        differences = _, made, count, gap, squares = state.pairs.of_claims(arms.goal)
        count = jnp.maximum(count, 1)
        pooled = jnp.sum(squares, where=made) / jnp.maximum(jnp.sum(count - 1, where=made), 1)
        variance = (squares + 2 * pooled + 2 * gap**2) / (count + 1)
        squared_error, tested = jnp.where(variance > 0, variance / count, 1), None
        if self.confidence:
            tested = Tested(
                jnp.sqrt(differences.progress(arms.goal, arms.family, self.confidence, arms.step)), 4.0
            )
        return Compared(arms, arms.spent, made, gap, squared_error, tested, differences, state.items)
