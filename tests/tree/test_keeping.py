"""A tree that is kept from one `plan` to the next."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments import small_games
from tests.tree.plain import expectiminimax
from tests.tree.test_guide import GAME
from varde_jax import tree

KEY, STATES, HORIZON = jax.random.key(0), 6, 4
BELLMAN = {
    "auto_varde": tree.auto_varde(),
    "varde": tree.varde(temperature=50),
    "bts": tree.bts(temperature=50, edge_reward="frozen"),
    "dents": tree.dents(temperature=50, transpositions=True),
}


def random_game(seed):
    """Two actions, no chance, and a player who often keeps the turn."""
    generator = np.random.default_rng(seed)
    transitions = np.eye(STATES)[generator.integers(STATES, size=(STATES, 2))]
    rewards, player = generator.normal(size=(STATES, 2)), generator.integers(2, size=STATES)
    return tree.tabular(transitions, rewards, horizon=HORIZON, discount=0.8, player=player)


@partial(jax.jit, static_argnames="budget")
def search(game, method, memory, state, depth, budget):
    return tree.plan(game, method, budget=budget, key=KEY, state=state, depth=depth, memory=memory)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name == "auto_varde" else pytest.mark.full) for name in BELLMAN]
)
@settings(max_examples=8)
@given(seed=st.integers(0, 2**32), moves=st.lists(st.integers(0, 1), min_size=1, max_size=3))
def test_one_more_trial_after_any_moves_gives_the_exact_values(name, seed, moves):
    """The first searches see the whole game. One trial could not, so what it knows was kept and discounted anew."""
    game, method, state = random_game(seed), BELLMAN[name], 0
    memory = tree.memory(game, method, budget=30)
    for _ in range(200):
        memory = search(game, method, memory, 0, 0, 1).memory
    for depth, action in enumerate(moves, 1):
        state = int(game.successors[state, action, 0])
        if depth == len(moves) or seed % 2:  # with a search after each move, or after the last alone
            found = search(game, method, memory, state, depth, 1)
            exact, memory = expectiminimax(game)(state, depth) / 0.8**depth, found.memory
            np.testing.assert_allclose(found.values, exact, atol=1e-4)
            assert found.counts.sum() > 1
    assert search(game, method, memory, 0, 0, 1).counts.sum() == 1  # a new episode finds nothing


@pytest.mark.full
@pytest.mark.parametrize("backend", ["auto", "xla"])
def test_a_scan_keeps_just_the_trials_that_took_its_move(backend):
    method, options = tree.uct(c=3.0), {"budget": 100, "value": lambda key, state: jax.random.normal(key)}

    def episode(key):
        def move(carry, key):
            state, memory = carry
            found = tree.plan(GAME, method, key=key, state=state, memory=memory, backend=backend, **options)
            return (GAME.step(key, state, found.action)[0], found.memory), found._replace(memory=None)

        first = GAME.start, tree.memory(GAME, method, room=9, **options)
        return jax.lax.scan(move, first, jax.random.split(key, 4))[1]

    plans = jax.jit(jax.vmap(episode))(jax.random.split(KEY, 5))
    plans.check()
    taken = np.take_along_axis(plans.counts, plans.action[..., None], axis=2)[:, :-1, 0]
    np.testing.assert_array_equal(
        plans.counts.sum(axis=2)[:, 1:], taken - 1 + 100
    )  # the first only asked the value


@pytest.mark.full
@pytest.mark.parametrize(
    "method", [tree.auto_varde(), tree.bts(), tree.uct()], ids=["graph", "bellman", "mean"]
)
def test_a_full_memory_forgets_its_least_visited_nodes_and_keeps_its_values(method):
    """No two paths meet, and every guess below an action agrees."""

    def step(key, path, action):
        return 3 * path + action + 1, jnp.where(path == 0, 0.1 * action, 0), False

    problem = tree.custom(step, 0, actions=3, horizon=15, outcomes=1)
    options = {"budget": 20, "value": lambda key, state: 2.0}

    def again(memory, key):
        found = tree.plan(problem, method, key=key, memory=memory, **options)
        return found.memory, found._replace(memory=found.memory.tree.last_node)

    plans = jax.lax.scan(again, tree.memory(problem, method, room=1, **options), jax.random.split(KEY, 30))[1]
    plans.check()
    assert plans.counts[-1].sum() == 600 and 21 < plans.memory.max() <= 42
    np.testing.assert_allclose(plans.values[-1], [2, 2.1, 2.2], atol=1e-5)


@pytest.mark.full
def test_a_kept_graph_still_shares_its_nodes():
    method, options = tree.auto_varde(), {"budget": 300, "value": lambda key, state: 0.0}
    memory = tree.memory(GAME, method, **options)
    for moves in range(3):
        memory = tree.plan(GAME, method, key=KEY, state=(moves, 0), memory=memory, **options).memory
        assert memory.tree.last_node == 1 + 3 * 4


@pytest.mark.full
def test_chance_keeps_the_branch_that_happened_and_a_fault_keeps_nothing():
    def step(key, state, action, pay):
        return jax.random.randint(key, (), 1, 3), jnp.where(state == 0, 0, pay * state), False

    problem, method = tree.custom(step, 0, actions=1, horizon=2, outcomes=2, parameters=1.0), tree.varde()
    memory = search(problem, method, tree.memory(problem, method, budget=99), 0, 0, 99).memory
    plans = [search(problem, method, memory, state, 1, 99) for state in (1, 2, 3)]
    assert [each.values[0] for each in plans] == [1, 2, 3]
    assert plans[0].counts[0] + plans[1].counts[0] == 3 * 99 and plans[2].counts[0] == 99
    void = search(problem.replace(parameters=jnp.float32(np.nan)), method, memory, 1, 1, 99)
    assert search(problem, method, void.memory, 1, 1, 99).values[0] == 1


@pytest.mark.full
def test_a_guided_game_with_a_memory_lowers_for_cuda_with_no_call_to_the_host():
    method, options = tree.auto_varde(), {"budget": 20, "value": lambda key, state: 0.0}
    memory = tree.memory(GAME, method, **options)
    actions = jax.vmap(lambda key: tree.plan(GAME, method, key=key, memory=memory, **options).action)
    text = jax.jit(actions).trace(jax.random.split(KEY)).lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.while" in text and "callback" not in text


@pytest.mark.full
def test_a_kept_root_follows_a_new_prior():
    def search(memory, weights):
        return tree.plan(GAME, tree.uct(), key=KEY, memory=memory, **options(weights))

    def options(weights):
        return {"budget": 30, "value": lambda key, state: 0.0, "prior": lambda state: jnp.array(weights)}

    first = search(tree.memory(GAME, tree.uct(), **options([1.0, 1, 1])), [1.0, 1, 1])
    second = search(first.memory, [1.0, 0, 0])
    assert (first.action, second.action) == (2, 0)
    assert (second.counts - first.counts).tolist() == [30, 0, 0]


@pytest.mark.full
@pytest.mark.parametrize("calls", [20, 500])
def test_many_short_searches_of_one_tree_choose_as_well_as_one_long_one(calls):
    """A kept tree must also keep the spread of its returns, in which `auto_varde` measures its gaps."""
    nim, method, options = small_games.nim(), tree.auto_varde(), {"value": lambda key, state: 0.0}

    def wrong(calls):
        def searches(key, state):
            def again(memory, key):
                found = tree.plan(
                    nim.problem, method, budget=500 // calls, key=key, state=state, memory=memory, **options
                )
                return found.memory, found.action

            memory = tree.memory(nim.problem, method, budget=500 // calls, room=calls, **options)
            return jax.lax.scan(again, memory, jax.random.split(key, calls))[1][-1]

        actions = jax.jit(jax.vmap(searches))(jax.random.split(KEY, len(nim.values)), nim.states)
        return nim.values[np.arange(len(actions)), actions] < nim.values.max(axis=1)

    many, one = wrong(calls), wrong(1)
    extra = many.astype(float) - one
    assert extra.mean() <= 3 * extra.std() / len(extra) ** 0.5
