"""Input that is valid but easy to get wrong."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import varde_jax as vj
from tests.agreement import z_score
from varde_jax import bandit
from varde_jax.core.random import Stream
from varde_jax.engine.batch import on_device, play_batch, run_indices
from varde_jax.paper.bandits import INSTANCES

METHODS = {
    "varde": bandit.varde(),
    "uniform": bandit.uniform(),
    "ucb_e": bandit.ucb_e(),
    "ugap_e": bandit.ugap_e(),
    "sr": bandit.successive_rejects(),
    "sh": bandit.sequential_halving(),
    "cr_a": bandit.continuous_rejects(aggressive=True),
}
every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


@every_method
def test_no_arm_is_favoured_by_its_place(method):
    def run(means):
        return vj.simulate(bandit.bernoulli(means), method, budget=30, runs=40_000, record=["recommended"])

    equal = run([0.1] * 4)
    assert equal.estimate("error").mean == 0
    assert z_score(equal.estimate("recommended"), 0.25).max() < 4
    assert z_score(run([0.3, 0.1, 0.1, 0.0]).difference(run([0.0, 0.1, 0.1, 0.3]), "error"), 0) < 4


@every_method
@pytest.mark.full
def test_two_arms_anywhere_on_the_line(method):
    def errors(shift, stds=(0.3, 0.2)):
        problem = bandit.gaussian(np.array([0.0, 0.1]) + shift, stds)
        return vj.simulate(problem, method, budget=21, runs=4000, per_run=True).values("error")

    plain = errors(0)
    assert 0.1 < plain.mean() < 0.35
    for shift in (-5, 10_000, -1e9):
        assert np.mean(errors(shift) != plain) < 0.002  # only near ties may part
    assert not errors(-5, stds=0).any()


@pytest.mark.parametrize("name", ["varde", "ugap_e", "sr", "sh"])
def test_the_least_budget_pulls_every_arm(name):
    method = METHODS[name]
    problem = bandit.gaussian([-3, -1, -2, -5, -4], 0)
    result = vj.simulate(problem, method, budget=method.least_budget(5), runs=50, record=["pulls"])
    assert result.estimate("error").mean == 0
    assert result.estimate("pulls").mean.min() >= 1
    assert result.estimate("pulls").mean.sum() <= result.budget + 1e-9


def test_a_constant_arm_does_not_take_the_budget():
    problem = bandit.gaussian([0.6, 0.5, 0.5, 0.1], [0.5, 0.5, 0.5, 0])
    pulls = {
        rule: vj.simulate(problem, bandit.varde(zero_variance=rule), budget=400, runs=200, record=["pulls"])
        .estimate("pulls")
        .mean[3]
        for rule in ("capped", "explore")
    }
    assert pulls["capped"] == 100
    assert pulls["explore"] >= 394


def test_gaps_too_small_for_float32_at_that_size_still_count():
    problem = bandit.gaussian([10_000.0, 10_000.0002], 0.001)
    result = vj.simulate(problem, bandit.uniform(), budget=50, runs=40_000)
    assert z_score(result.estimate("error"), stats.norm.cdf(-0.2 / np.sqrt(2 / 25))) < 4


def test_half_a_million_pulls_of_one_run_reach_the_optimal_shares():
    means, stds = np.array([0.5, 0.4, 0.3]), np.array([0.3, 0.6, 0.9])
    result = vj.simulate(
        bandit.gaussian(10_000 + means, stds),
        bandit.varde(temperature=0.2),
        budget=500_000,
        runs=1,
        record=["pulls"],
    )
    shares = np.exp(means / 0.2) * stds
    # A mean's standard error is about 0.002, which moves a share by about 1% of itself.
    np.testing.assert_allclose(result.estimate("pulls").mean / 500_000, shares / shares.sum(), rtol=0.04)
    assert result.estimate("error").mean == 0


@pytest.mark.parametrize("name", ["varde", "sr"])
def test_five_thousand_arms(name):
    means = np.zeros(5000)
    means[3777] = 1
    result = vj.simulate(
        bandit.gaussian(means, 0.1), METHODS[name], budget=15_000, runs=8, record=["recommended"]
    )
    assert result.estimate("recommended").mean[3777] == 1


def test_an_arm_not_yet_pulled_does_not_lead():
    problem = bandit.gaussian([-1.0, -2.0, -3.0], 0)
    every = {"checkpoints": [1, 2], "record": ["pulls", "recommended"], "per_run": True}
    result = vj.simulate(problem, bandit.uniform(), budget=3, runs=20, **every)
    assert np.all(result.values("pulls")[result.values("recommended")] == 1)


class EpsilonGreedy(bandit.Method):
    epsilon: float

    def select(self, state, arms, key):
        coin, pick = jax.random.split(key)
        explore = jax.random.uniform(coin) < self.epsilon
        arm = jnp.where(explore, jax.random.randint(pick, (), 0, arms.size), arms.leader())
        return jnp.where(arms.step < arms.size, arms.step, arm)


def test_a_users_method_runs_batched_with_fresh_keys():
    problem = bandit.gaussian([0, 1, 0, 0], 0)
    result = vj.simulate(problem, EpsilonGreedy(0.4), budget=104, runs=4000, record=["pulls"], per_run=True)
    assert z_score(result.estimate("pulls"), np.array([11, 71, 11, 11])).max() < 4
    assert result.values("pulls")[:, -1, 0].var() == pytest.approx(9, abs=4 * 9 * np.sqrt(2 / 4000))


def test_close_methods_share_their_rewards():
    problem, budget = INSTANCES["BAI.4"]
    first, second = (
        vj.simulate(problem, bandit.varde(temperature=t), budget=budget, runs=4000, per_run=True).values(
            "error"
        )
        for t in (0.1, 0.11)
    )
    assert np.corrcoef(first[:, 0], second[:, 0])[0, 1] > 0.6


@pytest.mark.parametrize("distant", [0.0, -1e12])
def test_one_distant_arm_does_not_blur_the_contenders(distant):
    problem = bandit.gaussian([10_000.0, 10_000.0002, distant], 0.001)
    result = vj.simulate(problem, bandit.uniform(), budget=75, runs=40_000)
    assert z_score(result.estimate("error"), stats.norm.cdf(-0.2 / np.sqrt(2 / 25))) < 4


def test_a_decision_function_sees_the_problems_order_and_ties_stay_fair():
    method, record = bandit.varde(decision=lambda means: means[0] - means[1]), ["pulls", "recommended"]
    noisy, constant = (
        vj.simulate(bandit.gaussian([1, 1, 1], std), method, budget=31, runs=4000, record=record)
        for std in (1, 0)
    )
    assert noisy.estimate("pulls").mean[2] == 2
    assert z_score(constant.estimate("recommended"), 1 / 3).max() < 4


def test_halving_sums_long_phases_without_drift():
    problem = bandit.gaussian([30.1, 30.1001], [0, 1e-9])
    run = problem.prepare(bandit.sequential_halving(), 400_000).replace(problem=problem)  # not centred
    outcome = play_batch(
        on_device(run), Stream.from_seed(0), run_indices(range(8)), checkpoints=(400_000,), names=("error",)
    )
    assert not outcome.metrics["error"].any()


NOISE = 0.0


def noisy(key, arm):
    return arm + NOISE * jax.random.normal(key)


def test_a_changed_global_is_not_ignored(monkeypatch):
    def error():
        return vj.simulate(bandit.custom(noisy, [0, 1]), bandit.uniform(), budget=2, runs=4000).estimate(
            "error"
        )

    assert error().mean == 0
    monkeypatch.setitem(globals(), "NOISE", 2.0)
    assert z_score(error(), stats.norm.cdf(-1 / np.sqrt(8))) < 4
