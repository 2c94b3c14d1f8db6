"""Arms that answer the same items, compared item by item. `docs/paired.md` has the proofs."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from varde_jax.bandit.claims import Beats
from varde_jax.bandit.families import Bounded, Family, Sample, UnknownVariances
from varde_jax.bandit.goals import Best, Goal
from varde_jax.bandit.stopping.confidence import Confidence
from varde_jax.core.score import score

FIRST_ITEMS = 5
"""The items that every arm answers before any is preferred."""

STEADY_TEMPERATURE = 0.7
"""In standard errors, where there is no budget to cool over."""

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

    def standardised(self) -> Array:
        """Each margin in standard errors, which are as in `auto_varde`."""
        count = jnp.maximum(self.count, 1)
        pooled = jnp.sum(self.squares, where=self.made) / jnp.maximum(jnp.sum(count - 1, where=self.made), 1)
        variance = (self.squares + 2 * pooled + 2 * self.gap**2) / (count + 1)
        return jnp.where(variance > 0, self.gap * jnp.sqrt(count / variance), 0)

    def most_doubtful(self, goal: Goal, margins: Array) -> tuple[Array, Array]:
        """The two arms of the claim on which one more item most lowers the variance of the decision variable.

        The margins are in temperatures, and so the variance of an item's difference is the same for all.
        """
        margins = jnp.where(self.made, margins, jnp.inf)
        slopes = jax.grad(goal.decision)(jnp.clip(margins - jnp.maximum(margins.min() - 5, 0), -20, 25))
        scores: Any = jnp.where(
            self.count < FIRST_ITEMS, FIRST_ITEMS - self.count, score(slopes, 1.0, jnp.maximum(self.count, 1))
        )
        row, rival = jnp.divmod(jnp.where(self.made, scores, -1).argmax(), self.made.shape[1])
        return self.arms[row], rival


def margins_of_progress(progress: Array) -> Array:
    """In temperatures, for a run that is to stop: a threshold is about four standard errors."""
    return 4 * jnp.sqrt(progress) / STEADY_TEMPERATURE
