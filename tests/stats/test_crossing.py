import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.stats.samples import margin, sizes
from varde_jax.stats.crossing import crossing
from varde_jax.stats.estimate import Estimate, of_share

BUDGETS = np.array([50, 100, 200, 400, 800])


def of_errors(shares, target, runs=1000):
    return crossing(
        BUDGETS[: len(shares)], [of_share(each, runs) for each in shares], target, goal=-1, ideal=0
    )


@given(st.floats(51, 799), st.sampled_from([np.log, np.sqrt, np.array]), st.booleans())
def test_without_noise_the_interval_holds_any_decay_from_a_power_law_to_an_exponential(budget, shape, rises):
    def curve(x):
        distance = np.exp(-3 * shape(x) / shape(800))
        return 1 - distance if rises else distance

    exact = [Estimate(each, 0, each, each) for each in curve(BUDGETS)]
    found = crossing(BUDGETS, exact, curve(budget), goal=1 if rises else -1, ideal=float(rises))
    assert found.low * (1 - 1e-9) <= budget <= found.high * (1 + 1e-9)
    assert found.high < 1.07 * found.low
    assert shape is not np.sqrt or found.budget == pytest.approx(budget)


def test_nothing_is_extrapolated():
    late, early, unseen = of_errors([0.5, 0.3], 0.1), of_errors([0.01, 0.001], 0.1), of_errors([0.3, 0], 0.1)
    assert all(math.isnan(each.budget) for each in (late, early, unseen))
    assert late[1:] == (100, math.inf, "not met at the largest budget")
    assert early[1:] == (0, 50, "met at the smallest budget")
    assert unseen.low == 50 < unseen.high < 100
    assert of_errors([0.3, 0], 1e-4).high == math.inf, "a thousand runs cannot show so small an error"


def test_a_curve_that_rises_again_meets_the_target_only_for_good():
    found = of_errors([0.3, 0.05, 0.2, 0.01], 0.1)
    assert found.low < 100 and 200 < found.budget < found.high < 400


@sizes(200, 4000)
@pytest.mark.parametrize(("target", "runs"), [(0.1, 1000), (0.01, 10**4), (0.002, 5000), (0.01, 10**8)])
def test_the_interval_covers_the_budget_of_uniform_on_two_arms(target, runs, repeats):
    """Its error is Φ(−√budget / 8). The same runs err at every budget, which is the hardest case."""
    rng, errors = np.random.default_rng(0), stats.norm.sf(np.sqrt(BUDGETS) / 8)
    counts = rng.multinomial(runs, np.diff([0, *errors[::-1], 1]), repeats).cumsum(axis=1)[:, -2::-1]
    found, exact = (
        [of_errors(each / runs, target, runs) for each in counts],
        (8 * stats.norm.isf(target)) ** 2,
    )
    coverage = np.mean([each.low <= exact <= each.high for each in found])
    print(target, runs, "coverage", coverage)
    assert coverage >= 0.95 - margin(0.95, repeats)
