"""The probability that an arm is best, against draws from the posteriors."""

import numpy as np
import pytest
from scipy import stats

from varde_jax.bandit.live.standings import Totals, chance_of_best

DRAWS = 200_000


def check(totals, draws, binary):
    for sign in (1, -1):
        shares = np.bincount((sign * draws).argmax(axis=1), minlength=draws.shape[1]) / DRAWS
        chances = np.array(
            [chance_of_best(totals, arm, sign=sign, binary=binary) for arm in range(len(shares))]
        )
        assert (abs(chances - shares) < 4 * np.sqrt(chances * (1 - chances) / DRAWS) + 1e-4).all()
        assert chances.sum() == pytest.approx(1, abs=4e-4)


def test_running_moments_are_those_of_the_whole_sample():
    outcomes = 1e6 + np.random.default_rng(0).exponential(size=200)
    totals = Totals(np.zeros(1, int), *np.zeros((3, 1)))
    for outcome in outcomes:
        totals.add(0, outcome)
    expected = [200, outcomes.mean(), *(200 * stats.moment(outcomes, [2, 3]))]
    np.testing.assert_allclose(np.ravel(totals), expected, rtol=1e-7)


def test_rates():
    count, ones = np.array([10, 40, 40, 3000]), np.array([6, 20, 20, 1560])
    draws = np.random.default_rng(0).beta(ones + 1, count - ones + 1, (DRAWS, 4))
    check(Totals(count, ones / count, ones * (1 - ones / count), None), draws, binary=True)


def test_means():
    count, mean, squares = np.array([1, 5, 30, 900]), np.array([0.4, 1.2, 0.9, 1]), np.array([0, 0, 50, 400])
    freedom = count + 1
    scale = np.sqrt((squares + 2 * 450 / 932) / freedom / count)
    draws = mean + scale * np.random.default_rng(0).standard_t(freedom, (DRAWS, 4))
    check(Totals(count, mean, squares, None), draws, binary=False)


def test_long_arms_give_the_normal_tail():
    totals = Totals(np.array([10**8, 10**8]), 1e6 + np.array([3e-4, 0]), np.array([1e8, 3e8]), None)
    assert chance_of_best(totals, 0, sign=1, binary=False) == pytest.approx(stats.norm.cdf(1.5), abs=1e-4)


@pytest.mark.parametrize(("count", "squares"), [([5, 0], [1.0, 0.0]), ([5, 5], [0.0, 0.0])])
def test_there_is_no_figure_without_evidence(count, squares):
    totals = Totals(np.array(count), np.array([3.0, 0.0]), np.array(squares), None)
    assert chance_of_best(totals, 0, sign=1, binary=False) is None
