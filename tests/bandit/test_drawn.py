"""A new bandit in every run, and metrics of a user's own."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import varde_jax as vj
from tests.agreement import z_score
from varde_jax import bandit, mdp, tree

PAIR = bandit.drawn(lambda key: bandit.gaussian(1000 + jax.random.normal(key, (2,)), 2.0))
COINS = bandit.drawn(lambda key: bandit.bernoulli(jax.random.uniform(key, (4,))), goal=bandit.good(0.2))
MEANS = {"means": lambda state, problem: problem.means}


@pytest.mark.parametrize("backend", ["fused", "xla"])
def test_bayesian_error_and_regret_match_their_closed_forms(backend):
    result = vj.simulate(
        PAIR, bandit.uniform(), budget=24, runs=50_000, record=["sample_means"], backend=backend
    )
    correlation = (1 + 4 / 12) ** -0.5
    assert z_score(result.estimate("error"), math.acos(correlation) / math.pi) < 4
    assert z_score(result.estimate("simple_regret"), (1 - correlation) / math.sqrt(math.pi)) < 4
    assert (z_score(result.estimate("sample_means"), 1000) < 4).all()


def test_methods_with_one_seed_meet_the_same_instances_in_any_precision():
    def means(method, seed=0):
        return vj.simulate(COINS, method, budget=8, runs=64, seed=seed, metrics=MEANS, per_run=True).values(
            "means"
        )

    first = means(bandit.uniform())
    assert len(np.unique(first)) == first.size
    np.testing.assert_array_equal(means(bandit.as_run(bandit.varde())), first)
    assert (means(bandit.uniform(), seed=1) != first).all()


def test_drawn_instances_stop_and_are_scored_by_their_own_means():
    method = bandit.fixed_confidence(bandit.track_and_stop(), delta=0.1)
    metrics = {"loss": lambda state, problem: problem.means.max() - problem.means[state.recommended.argmax()]}
    result = vj.simulate(COINS, method, budget=10**5, runs=256, metrics=metrics, per_run=True)
    assert result.backend == "fused" and result.values("stopped").all() and result.values("loss").any()
    np.testing.assert_array_equal(result.values("loss"), result.values("simple_regret"))
    assert result.estimate("error").mean == 0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda key: bandit.bernoulli(0.5 + 0.2 * jax.random.normal(key, (2,))), "drew no valid bandit"),
        (lambda key: bandit.gaussian(np.random.default_rng().normal(size=2), 1), "must come from the key"),
        (lambda key: jax.random.normal(key, (2,)), "function must return a bandit"),
        ([0.1, 0.2], "function must be a function"),
    ],
)
def test_a_function_that_draws_no_bandit_is_refused(function, message):
    with pytest.raises(ValueError, match=message):
        vj.simulate(bandit.drawn(function), bandit.uniform(), budget=2, runs=2000)


def test_own_metrics_see_the_arms_in_the_problems_order_and_units_at_each_checkpoint():
    problem = bandit.gaussian([1000.5, 1000, 999], [0, 0, 0])
    metrics = {
        "cumulative regret": lambda state, problem: state.pulls @ (problem.means.max() - problem.means),
        "first mean": lambda state, problem: state.sample_means[0],
        "is late": lambda state, problem: state.step > 3,
    }
    result = vj.simulate(problem, bandit.uniform(), budget=12, runs=100, checkpoints=[3], metrics=metrics)
    assert result.curve("cumulative regret").mean.tolist() == [2, 8]
    assert result.estimate("first mean").mean == 1000.5
    assert result.curve("is late").mean.tolist() == [0, 1] and result.estimate("is late").low < 1


def test_own_metrics_work_in_the_other_domains():
    visits = {"steps": lambda state, problem: state.visits.sum()}
    assert (
        vj.simulate(mdp.river_swim(3), mdp.q_learning(), budget=20, runs=2, metrics=visits)
        .estimate("steps")
        .mean
        == 20
    )
    twice = {"twice": lambda state, problem: 2 * state.root_regret}
    result = vj.simulate(tree.synthetic_tree(), tree.uct(), budget=3, runs=16, metrics=twice)
    assert result.estimate("twice").mean == 2 * result.estimate("root_regret").mean > 0


@pytest.mark.parametrize(
    ("metrics", "error", "message"),
    [
        (["pulls"], ValueError, "use record"),
        ({"error": lambda state, problem: 1.0}, ValueError, "one of the library's"),
        ({"x": lambda state, problem: None}, ValueError, "the metric 'x' must return a real number"),
        ({"x": lambda state, problem: state.count}, AttributeError, "has no 'count': it has step, .*pulls"),
        ({"x": lambda state, problem: jnp.log(-state.pulls)}, ValueError, "the metric 'x' is not finite"),
    ],
)
def test_a_bad_metric_is_refused(metrics, error, message):
    with pytest.raises(error, match=message):
        vj.simulate(bandit.bernoulli([0.5, 0.4]), bandit.uniform(), budget=2, runs=2, metrics=metrics)


def test_a_function_that_ignores_its_key_gives_the_runs_of_its_bandit():
    coins = bandit.categorical([5, 6], [[0.9, 0.1], [0.99, 0.01]])
    method = bandit.fixed_confidence(bandit.uniform(), delta=0.1, threshold="heuristic")
    plain, drawn = (
        vj.simulate(each, method, budget=10**4, runs=64) for each in (coins, bandit.drawn(lambda key: coins))
    )
    assert plain.estimate("stopping_time") == drawn.estimate("stopping_time")


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-12)])
def test_instances_far_from_zero_or_tiny_keep_their_digits(offset, unit):
    problem = bandit.drawn(lambda key: bandit.gaussian(offset + unit * jax.random.normal(key, (2,)), unit))
    assert z_score(vj.simulate(problem, bandit.uniform(), budget=2, runs=20_000).estimate("error"), 0.25) < 4


def test_own_metrics_keep_their_digits_far_from_zero():
    lost = {"lost": lambda state, problem: state.pulls @ (problem.means.max() - problem.means)}
    problem = bandit.gaussian(1e9 + np.arange(3), 1)
    assert vj.simulate(problem, bandit.uniform(), budget=60, runs=2, metrics=lost).estimate("lost").mean == 60
