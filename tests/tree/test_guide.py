"""`plan` with a value function and a prior, and on the fused back end."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from experiments import small_games
from varde_jax import tree
from varde_jax.backend.single import called

KEY = jax.random.key(0)
METHODS = {
    "auto_varde": tree.auto_varde(),
    "auto_varde on a tree": tree.auto_varde(transpositions=False),
    "varde": tree.varde(),
    "uct": tree.uct(),
    "Bellman uct": tree.uct(value_source="dp", transpositions=True),
    **{name: getattr(tree, name)(temperature=0.01) for name in ("bts", "ments", "rents", "tents", "dents")},
}


def step(key, state, action):
    """A state is a count of moves and the last action. Only player 0's first move pays."""
    return (state[0] + 1, action), jnp.where(state[0] == 0, 0.25 * action, 0), False


GAME = tree.custom(
    step, (0, 0), actions=3, horizon=4, outcomes=1, discount=0.5, player=lambda state: state[0] % 2
)


@partial(jax.jit, static_argnames=("budget", "depth"))
def guided(method, worths, weights, budget=64, depth=None):
    """The guide closes over traced arrays, as a network does. `worths` is player 0's, by the count of moves."""

    def value(key, state):
        return (1 - 2 * (state[0] % 2)) * worths[state[0]]

    return tree.plan(
        GAME, method, budget=budget, key=KEY, depth=depth, value=value, prior=lambda state: weights
    )


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name == "auto_varde" else pytest.mark.full) for name in METHODS]
)
def test_guesses_that_agree_with_each_other_are_the_values(name):
    """Each is twice the last, which the discount undoes, so the search finds 1 at any depth and for either player."""
    found = guided(METHODS[name], 2.0 ** np.arange(5), np.ones(3))
    slack = 1e-5 if name not in ("ments", "rents", "tents") else 4 * 0.01 * np.log(3 / 0.1)
    tried = found.counts > 0
    np.testing.assert_allclose(found.values[tried], np.array([1, 1.25, 1.5])[tried], atol=slack)
    assert found.action == 2


def test_a_prior_opens_an_action_when_its_weight_has_earned_a_visit():
    def counts(*weights):
        return guided(tree.auto_varde(), np.ones(5), np.array(weights, float)).counts

    assert counts(64, 1, 0).tolist() == [63, 1, 0]
    assert counts(65, 1, 0).tolist() == [64, 0, 0]
    assert counts(1, 1, 1).tolist() == counts(7, 7, 7).tolist()


@pytest.mark.parametrize(
    ("worth", "weights", "message"),
    [
        (np.nan, [1, 1, 1], "value returned NaN"),
        (0, [1, -1, 1], "for logits, return their softmax"),
        (0, [0, 0, 0], "not all zero"),
        (0, [1, np.inf, 1], "finite weights"),
    ],
)
def test_a_bad_guess_or_prior_is_a_fault(worth, weights, message):
    found = guided(tree.auto_varde(), np.array([0, 0, worth, 0, 0], float), np.array(weights, float))
    assert found.action == tree.NO_ACTION
    with pytest.raises(ValueError, match=message):
        found.check()


@pytest.mark.full
def test_the_horizon_is_judged_only_where_the_episode_goes_on():
    method, worths, line = tree.uct(value_source="dp"), np.array([0, 0, 0, 0, 16.0]), np.array([1.0, 0, 0])
    assert guided(method, worths, line).values[0] == pytest.approx(1)
    assert guided(method, worths, line, depth=0).values[0] == 0


@pytest.mark.full
def test_noisy_guesses_at_the_horizon_are_averaged():
    problem = tree.custom(step, (0, 0), actions=1, horizon=1, outcomes=1)
    for method in tree.auto_varde(), tree.bts():
        found = tree.plan(
            problem, method, budget=4000, key=KEY, value=lambda key, state: 3 + jax.random.normal(key)
        )
        assert abs(found.values[0] - 3) < 4 / 4000**0.5


@pytest.mark.full
@pytest.mark.parametrize(
    "value", [None, lambda key, state: jax.random.normal(key)], ids=["alone", "with value"]
)
def test_equal_weights_change_nothing(value):
    options = {"budget": 200, "key": KEY, "value": value}
    plain, equal = (
        tree.plan(GAME, tree.uct(), prior=prior, **options) for prior in (None, lambda state: jnp.ones(3))
    )
    np.testing.assert_array_equal(plain.counts, equal.counts)


@pytest.mark.full
def test_a_true_guide_finds_the_moves_of_nim_in_few_trials_and_a_blind_one_in_many():
    nim = small_games.nim()
    takes = np.array(
        [count * np.eye(3, dtype=int)[heap] for heap in range(3) for count in range(1, heap + 4)]
    )

    def wins(heaps):
        return heaps[..., 0] ^ heaps[..., 1] ^ heaps[..., 2] != 0

    def wrong(budget, **guide):
        return (nim.regrets(tree.auto_varde(), budget, seed=0, **guide) > 0).sum()

    def blind(key, state):
        return 0.0

    assert wrong(12, value=blind) > 50
    assert wrong(12, value=lambda key, state: 2.0 * wins(state[0]) - 1) == 0
    assert wrong(12, value=blind, prior=lambda state: jnp.where(wins(state[0] - takes), 0.01, 1)) == 0
    assert wrong(20_000, value=blind) == 0


@pytest.mark.full
@pytest.mark.parametrize("budget", [27, 200, 1000])
def test_a_true_guide_gives_true_values_where_one_action_in_many_wins(budget):
    nim = small_games.nim((15, 12))

    def search(key, state, noise):
        def value(key, state):
            return 2.0 * (state[0][0] != state[0][1]) - 1 + noise * jax.random.normal(key)

        return tree.plan(nim.problem, tree.auto_varde(), budget=budget, key=key, state=state, value=value)

    searches = partial(
        jax.jit(jax.vmap(search, (0, 0, None))), jax.random.split(KEY, len(nim.values)), nim.states
    )
    np.testing.assert_allclose(searches(0.0).values, nim.values, atol=1e-5)
    np.testing.assert_array_equal(
        nim.values[np.arange(len(nim.values)), searches(0.2).action], nim.values.max(axis=1)
    )


@pytest.mark.full
def test_both_back_ends_plan_alike_under_any_batch():
    def values(backend, scale, key):
        def value(key, state):
            return scale * jax.random.normal(key)

        return tree.plan(GAME, tree.uct(), budget=50, key=key, value=value, backend=backend).values

    scales, keys = jnp.array([1.0, 2.0]), jax.random.split(KEY, (3, 2))
    fused, xla = (
        jax.vmap(jax.vmap(jax.vmap(partial(values, name), (None, 0)), (None, 1)), (0, None))(scales, keys)
        for name in ("auto", "xla")
    )
    np.testing.assert_allclose(fused, xla, atol=1e-5)
    assert jax.grad(lambda scale: scale * values("auto", scale, KEY)[0])(1.0) == values("auto", 1.0, KEY)[0]


@pytest.mark.parametrize("x64", [False, pytest.param(True, marks=pytest.mark.full)])
def test_any_state_reaches_a_kernel_unchanged(x64):
    with jax.enable_x64(x64):
        own = [np.array([True, False]), np.int8(-3), jnp.array([[-0.1], [np.inf]]), jnp.array(-7), KEY]
        found = jax.jit(partial(called, "auto", jax.devices("cpu")[0], lambda own: own))(own)
        assert all(a.dtype == b.dtype and jnp.all(a == b) for a, b in zip(found, own, strict=True))
