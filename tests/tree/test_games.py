"""Zero-sum games, against plain recursions. `test_search.py` follows each method through a game trial for trial."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import varde_jax as vj
from experiments import small_games
from tests.tree.plain import Search, expectiminimax
from tests.tree.test_search import random_model
from varde_jax import tree

KEY = jax.random.key(0)


@given(seed=st.integers(0, 2**32), horizon=st.integers(1, 5))
def test_solve_is_expectiminimax(seed, horizon):
    game = random_model(seed, 3, game=True).replace(horizon=horizon)
    solution, exact = game.solve(), expectiminimax(game)(0, 0)
    np.testing.assert_allclose(solution.root_values, exact, atol=1e-12)
    uniform = Search(game, "uct", 1, 0, False).policy_value(None, 0, 0)
    assert (solution.optimal_value, solution.uniform_value) == pytest.approx((exact.max(), uniform))


def test_the_opponent_of_policy_value_draws_among_its_best_moves():
    """Both of player 1's moves lose 1 to perfect play, but only after the first can player 0 go wrong."""
    transitions, rewards = np.zeros((5, 2, 5)), np.zeros((5, 2))
    transitions[0, 0, 1] = transitions[1, 0, 2] = transitions[1, 1, 3] = transitions[2:4, :, 4] = 1
    rewards[2], rewards[3] = (1, -1), (1, 1)
    solution = tree.tabular(transitions, rewards, horizon=9, player=[0, 1, 0, 0, 0]).solve()
    assert (solution.optimal_value, solution.uniform_value) == (1, 0.5)


def test_a_fair_bet_ties_with_a_sure_nothing_and_a_ruinous_action_hides_no_loss():
    """The bet sums to 1e-16 and not to 0. After the fourth action's tie, player 0 may yet lose 1."""
    transitions, rewards = np.zeros((2, 6, 4, 6))
    transitions[:2, 0, 3:], rewards[:2, 0, 3:] = (0.1, 0.2, 0.7), (1, 3, -1)
    transitions[0, 1:3, 3] = transitions[0, 3, 1] = transitions[1, 1, 2] = transitions[2, :2, 3] = 1
    rewards[0, 1, 3], rewards[0, 2, 3], rewards[2, 1, 3] = -1e-3, -1e9, -1
    game = tree.tabular(transitions, rewards, horizon=3, player=[0, 1, 0, 0, 0, 0])
    assert game.solve().uniform_values[1, 1] == pytest.approx(-0.25)
    assert game.prepare(tree.uct(), 10).optimum.wrong.tolist() == [False, True, True, False]


@pytest.mark.full
@pytest.mark.parametrize("relative_to", ["parent", "previous"])
def test_rents_counts_a_reply_that_was_not_legal_before(relative_to):
    transitions, rewards = np.zeros((3, 2, 3)), np.array([[0, 0], [1, -1], [0, 0]])
    transitions[0, 0, 1] = transitions[1, :, 2] = 1
    game = tree.tabular(transitions, rewards, horizon=2, player=[0, 1, 0])
    found = tree.plan(game, tree.rents(temperature=0.05, relative_to=relative_to), budget=200, key=KEY)
    assert found.values[0] == pytest.approx(-1, abs=1e-4)


@pytest.mark.full
def test_every_position_of_nim_gets_a_minimax_move():
    assert not small_games.nim().regrets(tree.auto_varde(), 1000, seed=0).any()


@pytest.mark.full
def test_every_position_of_tic_tac_toe_gets_a_minimax_move():
    pytest.importorskip("pgx")
    regrets = small_games.tic_tac_toe().regrets(tree.auto_varde(), 5000, seed=0)
    assert len(regrets) == 4520 and not regrets.any()


@pytest.mark.full
def test_a_game_of_dice_gets_its_expectiminimax_values():
    """A player keeps the turn while rolling. The error of a value falls as one over the root of the trials."""
    pig = small_games.pig(target=12, horizon=6)

    def errors(budget):
        search = jax.vmap(
            lambda key, state: tree.plan(pig.problem, tree.auto_varde(), budget=budget, key=key, state=state)
        )
        plans = search(jax.random.split(KEY, len(pig.values)), pig.states)
        return np.abs(plans.values.max(axis=1) - pig.values.max(axis=1)).mean()

    few, many = errors(1000), errors(16_000)
    assert many < few / 2 and many < 4 / 16_000**0.5


@pytest.mark.full
def test_a_sampled_game_is_measured_against_its_root_values_on_both_back_ends():
    nim = small_games.nim((1, 2, 4))
    problem = nim.problem.replace(root_values=nim.values[-1])
    options = {"budget": 300, "checkpoints": [7], "runs": 16, "per_run": True, "workers": 1}
    fused, xla = (
        vj.simulate(problem, tree.auto_varde(), backend=name, **options) for name in ("auto", "xla")
    )
    assert set(fused.metrics) == {"root_regret", "root_error", "root_estimate", "estimate_abs_error"}
    assert fused.curve("root_error").mean[0] > 0 == fused.estimate("estimate_abs_error").mean
    np.testing.assert_allclose(fused.values("root_regret"), xla.values("root_regret"), atol=1e-6)


@pytest.mark.full
def test_identify_does_not_merge_states_whose_players_differ():
    def step(key, player, action):
        return action, 0.0, False

    game = tree.custom(step, 0, actions=2, horizon=2, identify=lambda state: 0, player=lambda state: state)
    assert (game.label_of(jnp.int32(0)) != game.label_of(jnp.int32(1))).any()


@pytest.mark.full
def test_a_player_other_than_0_or_1_is_a_fault():
    game = tree.custom(
        lambda key, turn, action: (-turn, 0.0, False), 1, actions=2, horizon=3, player=lambda turn: turn
    )
    with pytest.raises(ValueError, match="player returned something other than 0 or 1"):
        tree.plan(game, tree.uct(), budget=10, key=KEY)
    with pytest.raises(ValueError, match="player returned something other than 0 or 1"):
        vj.simulate(game, tree.uct(), budget=10, runs=2)
