"""Tests between methods on the same runs, corrected for their number."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, stdtr, stdtrit

from varde_jax.core.protocol import Metric
from varde_jax.stats.estimate import Estimate, paired_moments
from varde_jax.stats.tally import Tally


class Sample(NamedTuple):
    """One method's runs on one problem. An estimate that is cut short is of a metric where lower is better."""

    tally: Tally
    metric: Metric
    estimate: Estimate


class Standing(NamedTuple):
    """A method among those of one problem.

    Attributes:
        p_value: The corrected p-value of the claim that it is a best method; NaN if it has no rival to be tested on.
        kept: Whether that claim stands.
    """

    p_value: float
    kept: bool


def p_worse(sample: Sample, rival: Sample, goal: int) -> float:
    """The p-value against the claim that `sample` is as good as `rival`, or better. `goal` is 1 if higher is better.

    Shares get the sign test. Others get Student's paired test, and the sign test too if few runs differ.
    """
    lead = goal * (rival.estimate.mean - sample.estimate.mean)
    if lead <= 0 or rival.estimate.cut_short:  # whose true mean may be any amount worse
        return 1.0
    if sample.tally.runs != rival.tally.runs:
        return _p_unpaired(lead, *((sample, rival) if goal > 0 else (rival, sample)))
    differences = goal * (rival.tally.groups - sample.tally.groups)[: sample.tally.runs]
    if sample.metric.share and rival.metric.share:
        return _p_of_signs(differences)
    _, _, stderr = paired_moments(sample.tally, rival.tally, sample.metric, rival.metric)
    if not stderr > 1e-9 * lead or len(differences) < 2:  # all runs differ alike, but for rounding
        return _p_of_signs(differences)
    student = float(stdtr(len(differences) - 1, -lead / stderr))
    is_sparse = 2 * np.count_nonzero(differences) <= len(differences)
    return max(student, _p_of_signs(differences)) if is_sparse else student


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's adjusted p-values. Rejecting those up to α rejects some true claim with a chance of at most α."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def standings(columns: Sequence[Sequence[Sample]], goal: int, alpha: float) -> list[list[Standing]]:
    """Which methods may be the best of their column. The chance that any truly best one is not kept is at most `alpha`.

    Each of a column's k methods is tested against the one with the best mean. Any of the k − 1 others might have
    been that one, so the p-value is multiplied by k − 1. Holm's correction then runs over all methods of all columns.
    A column has no standings if it has one method, or if all its means are cut short.
    """
    raw = {}
    for place, column in enumerate(columns):
        whole = [each for each in column if not each.estimate.cut_short]
        if whole and len(column) > 1:
            best = max(whole, key=lambda each: goal * each.estimate.mean)
            for row, sample in enumerate(column):
                raw[place, row] = (len(column) - 1) * p_worse(sample, best, goal)
    adjusted = dict(zip(raw, holm(list(raw.values())).tolist(), strict=True))
    return [
        [Standing(p := adjusted.get((place, row), math.nan), p > alpha) for row in range(len(column))]
        for place, column in enumerate(columns)
    ]


def surely_worse(columns: Sequence[Sequence[Sample]], goal: int, alpha: float) -> np.ndarray:
    """Whether method i is shown to be worse than method j, as [columns, i, j].

    The chance that any of these findings is false is at most `alpha`.
    """
    p_values = np.ones((len(columns), len(columns[0]), len(columns[0])))
    for place, column in enumerate(columns):
        for i, j in itertools.permutations(range(len(column)), 2):
            p_values[place, i, j] = p_worse(column[i], column[j], goal)
    tested = np.broadcast_to(~np.eye(len(columns[0]), dtype=bool), p_values.shape)
    p_values[tested] = holm(p_values[tested].tolist())
    return p_values <= alpha


def _p_of_signs(differences: np.ndarray) -> float:
    """The chance of so large a sum, were each sign a coin's toss.

    It is exact if the differences that are not 0 have one size, and is then McNemar's test. Otherwise it is that of
    the tosses of one size whose sum has the same second and fourth moments.
    """
    if differences.sum() <= 0:
        return 1.0
    scaled = differences / np.abs(differences).max()
    second, fourth = np.sum(scaled**2), np.sum(scaled**4)
    tosses, size = second**2 / fourth, math.sqrt(fourth / second)
    heads = min((tosses + scaled.sum() / size) / 2, tosses)
    return float(betainc(heads, tosses - heads + 1, 0.5))


def _p_unpaired(lead: float, lower: Sample, higher: Sample) -> float:
    """Runs that overlap in part have an unknown correlation, so the two intervals' facing sides are added."""
    freedom = min(lower.tally.runs, higher.tally.runs) - 1
    reach = lower.estimate.high - lower.estimate.mean + higher.estimate.mean - higher.estimate.low
    if not freedom or not reach:
        return 0.5 ** (freedom + 1)
    return float(stdtr(freedom, -lead / reach * stdtrit(freedom, 0.975)))
