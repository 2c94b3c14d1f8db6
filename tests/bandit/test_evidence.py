"""Evidence, thresholds and characteristic times, against searches that follow their definitions."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import optimize, special

from tests.bandit import plain_stopping as plain
from tests.bandit.test_goals_reference import REFERENCE, instance
from varde_jax import bandit
from varde_jax.bandit.families import Bounded, KnownVariances, Sample, UnknownVariances
from varde_jax.bandit.stopping.confidence import Confidence
from varde_jax.bandit.stopping.shares import optimal_shares

FAMILIES = {"bernoulli": Bounded(0.0, 1.0), "known": KnownVariances(None), "unknown": UnknownVariances()}
COUNTS = st.floats(0, 6).map(lambda power: float(round(10**power)))
RATES = st.integers(0, 1024).map(lambda wins: wins / 1024)
ARMS = st.tuples(COUNTS, RATES, st.floats(-6, 2).map(lambda power: 10**power))


@jax.jit
def evidence(family, a, b, slack):
    return family.evidence(Sample(*a), Sample(*b), slack)


@pytest.mark.parametrize("row", REFERENCE["evidence"])
def test_evidence_matches_the_reference(row):
    arms = zip(np.float32(row["counts"]), row["means"], row.get("variances", [1.0, 1.0]), strict=True)
    family = FAMILIES[row["family"].removeprefix("gaussian_")]
    assert evidence(family, *arms, row["epsilon"] or None) == pytest.approx(row["Z"], rel=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=300)
@given(ARMS, ARMS, st.sampled_from([0, 1 / 256, 1 / 8, 3 / 4]))
@example((5.0, 1.0, 1.0), (1e6, 1.0, 1.0), 1 / 8)
@example((1e6, 0.0, 1.0), (5.0, 0.0, 1.0), 1 / 8)
def test_evidence_is_the_least_cost_of_making_a_claim_false(family, a, b, epsilon):
    wanted = plain.evidence(family, a, b, epsilon, 20_001)
    # Against a mean of 0 or 1 the cost is a logarithm of the distance from it, which float32 holds to 2⁻²⁴.
    rounding = 2**-24 * (a[0] + b[0]) * (family == "bernoulli" and (a[1] == 1 or b[1] == 0))
    assert evidence(FAMILIES[family], a, b, epsilon or None) == pytest.approx(
        wanted, rel=2e-4, abs=1e-6 + rounding
    )


def test_bernoulli_evidence_keeps_its_digits_in_a_near_tie():
    a, b = (4e6, 0.5 + 2**-20, 1.0), (4e6, 0.5, 1.0)
    assert evidence(FAMILIES["bernoulli"], a, b, None) == pytest.approx(4e6 * 2**-40, rel=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("side", [-1.0, 1.0])
def test_an_interval_ends_where_the_evidence_is_reached(family, side):
    arm = Sample(*jnp.array([[30, 2000, 12], [0.2, 0.01, 0.75], [0.5, 0.01, 3]]))
    end = np.float64(arm.mean + side * FAMILIES[family].reach(arm, 4.0, side))
    np.testing.assert_allclose(arm.count * plain.divergence(family, *np.float64(arm[1:]), end), 4, rtol=2e-3)


@pytest.mark.parametrize("name", REFERENCE["thresholds"]["beta"])
def test_thresholds_match_the_reference(name):
    family = FAMILIES.get(name.removeprefix("gaussian_"))
    arms = tuple(Sample(jnp.float32(count), 0.0, 1.0) for count in (40, 25))
    got = Confidence(0.1, name != "heuristic").threshold(family, arms, tests=3, size=4, step=100)
    assert got == pytest.approx(REFERENCE["thresholds"]["beta"][name], rel=1e-6)


def test_the_t_tests_threshold_keeps_its_digits_and_is_infinite_for_few_pulls():
    counts = [2, 5, 40, 10**6, 4 * 10**6]
    got = UnknownVariances().threshold(
        (Sample(jnp.array(counts, float), 0, 1),), 1e-3, tests=1, size=9, step=1
    )
    wanted = [plain.threshold("unknown", [n], tests=1, size=9, step=1, delta=1e-3) for n in counts]
    np.testing.assert_allclose(got, wanted, rtol=1e-5)


@pytest.mark.parametrize("row", REFERENCE["characteristic_time"])
def test_characteristic_times_match_the_reference(row):
    found = bandit.characteristic_time(instance(row["instance"]))
    np.testing.assert_allclose(found.shares, row["shares"], atol=1e-6 if "time" in row else 5e-4)
    assert found.time == pytest.approx(row.get("time", 989.7921), rel=1e-6)


FOUR_RATES = st.lists(RATES, min_size=4, max_size=4, unique=True).map(lambda rates: sorted(rates)[::-1])


@settings(max_examples=60)
@given(FOUR_RATES.filter(lambda rates: rates[0] < 1), st.lists(st.floats(0.01, 10), min_size=4, max_size=4))
def test_characteristic_times_match_nested_root_searches(means, stds):
    for family, problem in {
        "bernoulli": bandit.bernoulli(means),
        "known": bandit.gaussian(means, stds),
    }.items():
        time, shares = plain.characteristic_time(family, means, np.square(stds))
        found = bandit.characteristic_time(problem)
        assert found.time == pytest.approx(time, rel=1e-6)
        np.testing.assert_allclose(found.shares, shares, rtol=1e-4)


@jax.jit
def tracked(means, counts):
    return optimal_shares(Bounded(0.0, 1.0), bandit.good(0).claims(means), Sample(counts, means, means))


@settings(max_examples=60)
@given(FOUR_RATES)
def test_the_shares_that_a_run_tracks_are_near_the_exact_ones(means):
    exact = bandit.characteristic_time(bandit.bernoulli(means)).shares
    np.testing.assert_allclose(tracked(jnp.array(means), jnp.ones(4)), exact, atol=0.01)
    np.testing.assert_allclose(tracked(jnp.array(means), 1000 * jnp.array(exact)), exact, atol=1e-3)


@pytest.mark.parametrize("family", ["bernoulli", "known"])
def test_the_characteristic_time_of_the_top_few_matches_a_general_optimiser(family):
    means, stds = np.array([0.3, 0.9, 0.6, 0.45, 0.05]), np.array([1, 2, 0.5, 0.3, 3])
    problem = bandit.bernoulli(means) if family == "bernoulli" else bandit.gaussian(means, stds)

    def slacks(logs):
        arms = list(zip(np.exp(logs), means, stds**2, strict=True))
        return np.log([plain.evidence(family, arms[a], arms[b]) for a in (1, 2) for b in (0, 3, 4)])

    wanted = optimize.minimize(
        lambda logs: np.log(np.exp(logs).sum()),
        np.full(5, 5.0),
        method="SLSQP",
        constraints={"type": "ineq", "fun": slacks},
        tol=1e-10,
        options={"eps": 1e-5},
    )
    found = bandit.characteristic_time(problem.replace(goal=bandit.top(2)))
    assert found.time == pytest.approx(math.exp(wanted.fun), rel=1e-5)
    np.testing.assert_allclose(found.shares, np.exp(wanted.x - wanted.fun), atol=1e-3)


def test_characteristic_times_in_closed_form():
    above = bandit.characteristic_time(
        bandit.gaussian(1e9 + np.array([1, 0, 3]), [1, 2, 1], goal=bandit.above(1e9 + 2))
    )
    assert above.time == pytest.approx(2 + 2 + 2) and above.shares == pytest.approx([1 / 3] * 3)
    good = bandit.characteristic_time(bandit.gaussian([1, 1], [1, 3], goal=bandit.good(0.5)))
    assert good.time == pytest.approx(2 * 4**2 / 0.5**2)
    assert good.lower_bound(0.1) == pytest.approx(good.time * plain.divergence("bernoulli", 0.45, 0, 0.1))
    constant = bandit.characteristic_time(bandit.gaussian([1, 0], [2, 0]))
    assert constant.time == pytest.approx(8, rel=1e-5)
    assert constant.lower_bound([0.1, 0.5, 0.9]) == pytest.approx([8 * 0.8 * math.log(9), 0, 0], rel=1e-5)


@pytest.mark.parametrize(
    ("goal", "means", "shares"),
    [
        (None, [0.3, 0.1 + 0.2, 0.1], [0.5, 0.5, 0]),
        (bandit.top(2), [0.9, 0.3, 0.3], [0, 0.5, 0.5]),
        (bandit.above(0.3), [0.9, 0.1 + 0.2, 0.1], [0, 1, 0]),
    ],
)
def test_a_tie_at_the_boundary_takes_for_ever(goal, means, shares):
    for problem in (bandit.bernoulli(means, goal=goal), bandit.gaussian(means, 1, goal=goal)):
        found = bandit.characteristic_time(problem)
        assert found.time == found.lower_bound(0.1) == math.inf and found.shares.tolist() == shares


def test_other_arms_are_refused():
    with pytest.raises(ValueError, match="Gaussian or Bernoulli"):
        bandit.characteristic_time(bandit.categorical([0, 1, 2], [[0.5, 0.5, 0], [0, 0.5, 0.5]]))
    with pytest.raises(ValueError, match="delta must be above 0"):
        bandit.characteristic_time(bandit.gaussian([1, 0], 1)).lower_bound(0)


@given(st.integers(1, 10**6), st.floats(0, 1))
def test_the_bound_that_the_proof_for_a_range_rests_on_holds_for_any_sum_of_rewards(count, mean):
    total, rest = count * mean, count * (1 - mean)
    mixture = special.betaln(total + 0.5, rest + 0.5) - math.log(math.pi)
    assert (
        mixture
        >= special.xlogy(total, mean) + special.xlogy(rest, 1 - mean) - math.log(2 * count**0.5) - 1e-9
    )
