"""The mixtures from which `rare_error` draws its runs.

A component is two bandits: one for most of the run, and one for its last pulls. They differ for errors that depend
on the order of the rewards, which no single bandit makes common: a rival starts badly and is left alone, and when
it is tried again it has a lucky streak that the end of the budget cuts short.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from varde_jax.bandit.problems import Bandit, Gaussian
from varde_jax.bandit.rare import tilting

ADAPTED = 384
"""The components that are centred on runs that erred."""

TRUE_SHARE = 0.05
"""The true bandit's share of every mixture. No run's weight can exceed its inverse."""

_GRID_SHARE, _STREAK_SHARE = 0.15, 0.2
"""The shares that the two fixed grids keep after adapting, for ways to err that the pilot runs missed."""

_TELLING = 2.5
"""An arm that is neither best nor the answer is tilted only if it strayed by this many standard errors."""

Components = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""The early means and variance ratios, and the late ones, each [components, arms]."""


class Mistakes(NamedTuple):
    """What some runs saw, as a rule those that erred. Axis 1 is the moment: before the last pulls, and at the end.

    Each arm's pulls, mean and squared deviations are [runs, 2, arms], and the answer is [runs, 2].
    """

    pulls: Any
    mean: Any
    squares: Any
    answer: Any

    def where(self, marked: np.ndarray) -> "Mistakes":
        """The runs that are `marked`."""
        return Mistakes(*(part[marked] for part in self))

    def chosen_late(self) -> np.ndarray:
        """Whether each run's answer had at least twice as many pulls in the late part as before it.

        That is the mark of an error by a streak.
        """
        before, in_all = self.pulls[np.arange(len(self.answer)), :, self.answer[:, 1]].T
        return in_all >= 3 * before


class Mixture(NamedTuple):
    """The early and the late bandit of each component, and the chance that a run is drawn from it."""

    early: tilting.Tilts
    late: tilting.Tilts
    shares: np.ndarray

    def log_ratio(self, problem: Bandit, mistakes: Mistakes) -> np.ndarray:
        """For each run, the logarithm of the mixture's density over the true bandit's."""
        early, whole = (tilting.statistics(problem, *(part[:, i] for part in mistakes[:3])) for i in (0, 1))
        statistics, used = np.hstack([early, whole - early]), self.shares > 0
        coefficients = np.hstack([self.early.coefficients[used], self.late.coefficients[used]]).T
        log_shares = np.log(self.shares[used])
        blocks = np.array_split(statistics, 1 + len(statistics) * len(log_shares) // 2**21)
        return np.concatenate([logsumexp(block @ coefficients + log_shares, axis=1) for block in blocks])


def last_pulls(problem: Bandit, budget: int) -> int:
    """The length of the late part. A streak that lifts an arm past the best seldom outlasts 8σ²/Δ² pulls."""
    rivals = _rivals(problem)
    streak = 8 * np.max((problem.deviations[rivals] / problem.gaps()[rivals]) ** 2)
    return max(int(min(max(streak, 8), budget / 4)), 1)


def first_mixture(problem: Bandit) -> Mixture:
    """The true bandit and two grids in which errors are common. It has idle places for `adapted`."""
    idle = np.tile(problem.means, (ADAPTED, 1))
    return _mixture(problem, (idle, np.ones_like(idle)) * 2, (1 - TRUE_SHARE) * np.array([0.6, 0.4, 0]))


def adapted(problem: Bandit, mistakes: Mistakes, log_weights: np.ndarray) -> Mixture:
    """A mixture that mostly draws from bandits centred on the weightiest mistakes.

    Each has the means, and where it is telling the variances, that one run saw.
    """
    chosen = np.concatenate([_weightiest(log_weights, power) for power in (1 / 2, 1 / 4)])
    count, mean, squares, answer = (part[chosen, 1] for part in mistakes)
    is_answer = np.arange(len(problem.means)) == answer[:, None]

    shift = mean - problem.means
    decisive = (problem.gaps() == 0) | is_answer
    moved = (count > 0) & (decisive | (np.abs(shift) * np.sqrt(count) > _TELLING * problem.deviations))
    means = np.where(moved, problem.means + shift * count / (count + 0.1), problem.means)

    expected, freedom = tilting.variances_at(problem, means), np.maximum(count - 1, 0)
    ratios = (np.divide(squares, expected, out=1.0 * freedom, where=expected > 0) + 0.03) / (freedom + 0.03)
    strayed = np.sqrt(np.maximum(freedom * (ratios - 1 - np.log(ratios)), 0))  # in standard errors
    ratios = np.where(strayed > np.where(decisive, 1.5, _TELLING), ratios, 1)

    early_count, early = mistakes.pulls[chosen, 0], mistakes.mean[chosen, 0]
    late_count = count - early_count
    late = (count * mean - early_count * early) / np.maximum(late_count, 1)
    rise = (late - early) * np.sqrt(early_count * late_count / np.maximum(count, 1))
    rose = is_answer & (rise > _TELLING * problem.deviations)
    quiet = np.where(early_count <= 4, 0.4, 1)  # an arm left alone after so few pulls mostly looked quiet too
    first = np.where(rose, early, means), np.where(rose, quiet, ratios)
    last = np.where(rose, late, means), np.where(rose, 1, ratios)
    rest = 1 - TRUE_SHARE - _GRID_SHARE - _STREAK_SHARE
    return _mixture(problem, (*first, *last), np.array([_GRID_SHARE, _STREAK_SHARE, rest]))


def _rivals(problem: Bandit) -> np.ndarray:
    """Marks the arms that luck could put ahead of a best one or, if there is none, the nearest."""
    gaps, deviations = problem.gaps(), problem.deviations
    reach = tilting.FARTHEST * (deviations + deviations[gaps == 0].max())
    reach = reach if isinstance(problem, Gaussian) else np.inf
    return (gaps > 0) & (gaps <= np.maximum(reach, gaps[gaps > 0].min()))


def _weightiest(log_weights: np.ndarray, power: float) -> np.ndarray:
    """Half of `ADAPTED` runs, by weight. A few hold all of it at first, so the largest n^power are cut level."""
    cut = np.sort(log_weights)[-int(np.ceil(len(log_weights) ** power))]
    cumulative, half = np.cumsum(np.exp(np.minimum(log_weights - cut, 0))), ADAPTED // 2
    return np.searchsorted(cumulative, (np.arange(half) + 0.5) / half * cumulative[-1])


def _grid(problem: Bandit) -> Components:
    """The ways to err that need only one bandit.

    A rival and the best arms meet between their means. Or the best arms start so low, or a rival so high, that
    they are never pulled enough to correct it, which a small sample variance makes likelier. Or one arm merely
    shows too little variance.
    """
    gaps, top = problem.gaps(), problem.means.max()
    best, arms, plain = gaps == 0, np.arange(len(gaps)), np.ones(len(gaps))
    rivals = np.flatnonzero(_rivals(problem))
    levels = np.linspace(0, 1, int(np.clip(128 // len(rivals), 5, 17)))
    grid = []
    for rival in rivals:
        own, calm = arms == rival, np.where(arms == rival, 0.05, plain)
        meetings = [np.where(best | own, top - level * gaps[rival], problem.means) for level in levels]
        grid += [(means, plain) for means in meetings] + [
            (means, calm) for means in meetings[: len(levels) // 2]
        ]
        grid += [(np.where(own, top + problem.deviations / 2, problem.means), plain), (problem.means, calm)]

    least, deviation = gaps[rivals].min(), problem.deviations[best].max()
    drops = np.geomspace(least, min(gaps[rivals].max(), least + 4 * deviation) + 3 * deviation, 20)
    for ratio in (1, 0.3, 0.05):
        grid += [(np.where(best, top - drop, problem.means), np.where(best, ratio, plain)) for drop in drops]
    grid += [(problem.means, np.where(best, ratio, plain)) for ratio in np.geomspace(0.01, 0.7, 8)]
    means, ratios = zip(*grid, strict=True)
    return (np.array(means), np.array(ratios)) * 2


def _streaks(problem: Bandit) -> Components:
    """Each rival starts low and ends above the best, by several amounts."""
    gaps, deviations = problem.gaps(), problem.deviations
    own = np.eye(len(gaps))[_rivals(problem)]
    levels = list(itertools.product((1, 2), (0.3, 0.7, 1.3)))
    early = np.concatenate([problem.means - own * drop * deviations for drop, _ in levels])
    late = np.concatenate([problem.means + own * (gaps + lead * deviations) for _, lead in levels])
    return early, np.ones_like(early), late, np.ones_like(late)


def _mixture(problem: Bandit, fitted: Components, shares: np.ndarray) -> Mixture:
    """The true bandit, then the grid, the streaks and `fitted`, which have these `shares`."""
    true = (problem.means[None], np.ones((1, len(problem.means)))) * 2
    parts = true, _grid(problem), _streaks(problem), fitted
    early, early_ratios, late, late_ratios = (np.concatenate(each) for each in zip(*parts, strict=True))
    sizes = np.array([len(part[0]) for part in parts])
    return Mixture(
        tilting.tilt(problem, early, early_ratios),
        tilting.tilt(problem, late, late_ratios),
        np.repeat(np.append(TRUE_SHARE, shares) / sizes, sizes),
    )
