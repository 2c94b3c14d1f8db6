"""The statistics of a matrix of rewards [arms, items], in which NaN marks what an arm has not answered."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from varde_jax.bandit.data.totals import Totals
from varde_jax.bandit.live.posterior import BORROWED
from varde_jax.bandit.live.standings import Difference
from varde_jax.bandit.pairs import Pairs


def totals_of(outcomes: np.ndarray) -> Totals:
    """Each arm's own moments."""
    count, mean = _count_and_mean(outcomes, axis=1)
    deviations = np.nan_to_num(outcomes - mean[:, None])
    return Totals(count, mean, (deviations**2).sum(axis=1), (deviations**3).sum(axis=1))


def pairs_of(rewards: np.ndarray) -> Pairs:
    """The differences of all pairs. Each item's mean is taken off first, which keeps their digits."""
    rewards = rewards[:, ~np.isnan(rewards).all(axis=0)]
    has, centred = (
        (~np.isnan(rewards)).astype(float),
        np.nan_to_num(rewards - _count_and_mean(rewards, axis=0)[1]),
    )
    count, own, own_squares = has @ has.T, centred @ has.T, centred**2 @ has.T
    mean, sizes = (own - own.T) / np.maximum(count, 1), own_squares + own_squares.T
    squares = sizes - 2 * centred @ centred.T - count * mean**2
    # What is left of equal differences is rounding, which must not pass for a very small variance.
    floor = 1e-12 * sizes + count * (1e-15 * np.nanmax(abs(rewards), initial=0)) ** 2
    tables: Any = (
        count,
        np.where(mean**2 * count > 1e-14 * floor, mean, 0),
        np.where(squares > floor, squares, 0),
    )
    return Pairs(*tables)


def scores_of(pairs: Pairs, names: Sequence[str]) -> np.ndarray:
    """`pairs.scores`, unless some arm with outcomes cannot be compared."""
    most = int(pairs.count.diagonal().argmax())
    for arm in np.flatnonzero((pairs.count.diagonal() > 0) & (pairs.count[most] == 0))[:1]:
        raise ValueError(
            f"{names[arm]!r} and {names[most]!r} have answered no item in common, so they cannot be paired"
        )
    return np.asarray(pairs.scores)


def differences_from(pairs: Pairs, leader: int, sign: int) -> dict[int, Difference]:
    """Those of each other arm, in units of outcome."""
    count, mean, squares = (table[:, leader].tolist() for table in pairs)
    return {
        arm: Difference(
            int(n),
            sign * mean[arm] + 0.0 if n else None,
            (squares[arm] / (n - 1) / n) ** 0.5 if n > 1 else None,
        )
        for arm, n in enumerate(count)
        if arm != leader
    }


def draws(rewards: np.ndarray, leader: int, *, is_binary: bool) -> np.ndarray | None:
    """From the posterior of each true mean less the leader's, [draws, arms]; or None if nothing shows their spread.

    Each difference has Student's t, with variances that borrow as in `Posterior`, and they are correlated as the
    items show. For outcomes of 0 and 1, each pair instead gets one more item won and one more lost.
    """
    is_rival = np.arange(len(rewards)) != leader
    differences = (rewards - rewards[leader])[is_rival]
    count, mean = _count_and_mean(differences, axis=1)
    deviations = np.nan_to_num(differences - mean[:, None])
    squares = (deviations**2).sum(axis=1)
    squares[squares <= count * (1e-14 * np.nanmax(abs(rewards), initial=0)) ** 2] = 0
    if not count.all() or not (is_binary or squares.any()):
        return None
    if is_binary:
        whole, count, mean = squares + count * mean**2 + 2, count + 2, mean * count / (count + 2)
        freedom, variance = np.full(len(count), np.inf), whole / count - mean**2
    else:
        borrowed = np.minimum((count - 1).sum() - (count - 1), BORROWED)
        freedom = count - 1 + borrowed
        variance = (squares + borrowed * squares.sum() / (count - 1).sum()) / freedom

    units = deviations / np.sqrt(np.where(squares > 0, squares, np.inf))[:, None]
    sizes, axes = np.linalg.eigh(units @ units.T + np.diag(squares == 0))
    normal = np.random.default_rng(0).normal(
        size=(int(np.clip(2**19 // len(count), 2048, 2**16)), len(count))
    )
    ranks = (normal * np.sqrt(np.maximum(sizes, 0)) @ axes.T).argsort(axis=0).argsort(axis=0)
    # By their ranks, so that each arm's own distribution is exact.
    distinct, places = np.unique(freedom, return_inverse=True)
    quantiles = special.stdtrit(
        np.minimum(distinct, 1e6), (np.arange(len(ranks))[:, None] + 0.5) / len(ranks)
    )
    return np.insert(mean + np.sqrt(variance / count) * quantiles[ranks, places], leader, 0, axis=1)


def _count_and_mean(values: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    count = (~np.isnan(values)).sum(axis=axis)
    return count, np.nansum(values, axis=axis) / np.maximum(count, 1)
