"""What the outcomes so far say about each arm, in float64 on the host."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy  # it loads `integrate` on first use, which spares every import of the library a third of a second
from scipy import special

from varde_jax.bandit.goals import Best, Goal

_BORROWED = 2
"""The degrees of freedom that an arm's variance borrows from the other arms'."""


class Totals(NamedTuple):
    """Each arm's count and mean, and the sums of its squared and cubed deviations."""

    count: np.ndarray  # type: ignore[assignment]
    mean: np.ndarray
    squares: np.ndarray
    cubes: np.ndarray

    def add(self, arm: int, outcome: float) -> None:
        """Count one more outcome, in place."""
        self.count[arm] += 1
        deviation = outcome - self.mean[arm]
        shift = deviation / self.count[arm]
        self.mean[arm] += shift
        added = deviation * (outcome - self.mean[arm])
        self.cubes[arm] += shift * (added * (self.count[arm] - 2) - 3 * self.squares[arm])
        self.squares[arm] += added

    @property
    def skew(self) -> float:
        """What `Arms.skew` holds."""
        return float(self.cubes.sum() / squares) if (squares := self.squares.sum()) else 0.0

    @property
    def variance(self) -> np.ndarray:
        """The sample variances, and 0 below two outcomes."""
        return self.squares / np.maximum(self.count - 1, 1)

    @property
    def spreads(self) -> np.ndarray:
        """The standard deviations, and the range of the means that are known."""
        means = self.mean[self.count > 0]
        return np.append(np.sqrt(self.variance), np.ptp(means) if means.size else 0)


class Standing(NamedTuple):
    """One arm. `mean` is None without outcomes, and `stderr`, its standard error, below two."""

    name: str
    count: int  # type: ignore[assignment]
    pending: int
    mean: float | None
    stderr: float | None


@dataclass(frozen=True)
class Standings:
    """The state of a live experiment.

    Attributes:
        leader: The arm that the method would name now, or None before any outcome.
        confidence: The posterior probability that the leader has the best true mean. It is
            None while an arm has no outcome, or nothing shows how much outcomes vary.
        arms: The leader, and then the other arms from the best mean to the worst.
        answer: The arms that answer the goal now. By default, the leader alone.
        goal: The experiment's goal.
        stopped: Whether the rule of `fixed_confidence` is met.
    """

    leader: str | None
    confidence: float | None
    arms: tuple[Standing, ...]
    answer: tuple[str, ...] = ()
    goal: Goal = field(default_factory=Best, compare=False)
    stopped: bool = False

    def __str__(self) -> str:
        if self.leader is None:
            return "No arm has an outcome yet."
        named = ", ".join(map(repr, self.answer[:20])) + ", ..." * (len(self.answer) > 20)
        verdict = (
            self._of_the_leader()
            if type(self.goal) is Best
            else f"The answer to {self.goal!r} is {named or 'no arm'}."
        )
        return verdict + " The stopping rule is met." * self.stopped

    def _of_the_leader(self) -> str:
        if self.confidence is None:
            lacking = "an arm has no outcome" if self.arms[-1].count == 0 else "no arm's outcomes vary"
            return f"{self.leader!r} leads. It is too early to say how surely, since {lacking} yet."
        share = self.confidence
        percent = "over 99.9%" if share > 0.999 else "under 0.1%" if share < 0.001 else f"{share:.1%}"
        return f"{self.leader!r} leads. The probability that it is the best arm is {percent}."


def make_standings(
    names: tuple[str, ...],
    totals: Totals,
    pending: np.ndarray,
    *,
    leader: int | None,
    sign: int,
    binary: bool,
) -> Standings:
    """The standings of outcomes that are better the larger they are times `sign`."""
    stderr = np.sqrt(totals.variance / np.maximum(totals.count, 1))
    order = np.lexsort((-sign * totals.mean, totals.count == 0, np.arange(len(names)) != leader))
    columns = (column[order].tolist() for column in (totals.count, pending, totals.mean, stderr))
    arms = tuple(
        Standing(names[arm], count, waiting, mean if count else None, error if count > 1 else None)
        for arm, count, waiting, mean, error in zip(order, *columns, strict=True)
    )
    if leader is None:
        return Standings(None, None, arms)
    return Standings(names[leader], chance_of_best(totals, leader, sign=sign, binary=binary), arms)


def chance_of_best(totals: Totals, arm: int, *, sign: int, binary: bool) -> float | None:
    """The posterior probability that `arm` has the best mean, with independent posteriors for the arms.

    If all outcomes are 0 or 1, each rate has a uniform prior. Otherwise outcomes are taken as normal and each mean
    has a flat prior, so its posterior is Student's t. An arm's variance then borrows two degrees of freedom from
    the other arms', so that a few equal outcomes do not pass for certainty.

    >>> totals = Totals(np.array([1, 1]), np.array([1.0, 0.0]), np.zeros(2), np.zeros(2))
    >>> round(chance_of_best(totals, 0, sign=1, binary=True), 3)  # 5/6
    0.833
    """
    count, rivals = totals.count, np.arange(len(totals.count)) != arm
    if not count.all() or not (binary or totals.squares.any()):
        return None
    if binary:
        good = np.round(count * (totals.mean if sign > 0 else 1 - totals.mean))
        (a, b), repeats = np.unique(
            [good[rivals] + 1, (count - good)[rivals] + 1], axis=1, return_counts=True
        )

        def beats_all(quantile: float) -> float:
            rate = special.betaincinv(good[arm] + 1, count[arm] - good[arm] + 1, quantile)
            return np.prod(special.betainc(a, b, rate) ** repeats)
    else:
        own = count - 1
        borrowed = np.minimum(own.sum() - own, _BORROWED)
        freedom, pooled = own + borrowed, totals.squares.sum() / own.sum()
        scale = np.sqrt((totals.squares + borrowed * pooled) / freedom / count)
        lead = sign * (totals.mean[arm] - totals.mean[rivals])

        def beats_all(quantile: float) -> float:
            excess = scale[arm] * special.stdtrit(freedom[arm], quantile)
            return np.prod(special.stdtr(freedom[rivals], (lead + excess) / scale[rivals]))

    def density(z: float) -> float:
        # Over the normal score of the arm's own quantile, so that its tails get their share of the points.
        return beats_all(special.ndtr(z)) * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)

    return min(float(scipy.integrate.quad(density, -6, 6, epsabs=1e-4, epsrel=0, full_output=True)[0]), 1.0)
