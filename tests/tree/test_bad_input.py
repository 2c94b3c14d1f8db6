"""Each mistake gets an error that names its cause."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import varde_jax as vj
from varde_jax import bandit, tree


def custom(step=lambda key, state, action: (state, 0.0, False), start=0, **options):
    return tree.custom(step, start, **{"actions": 2, "horizon": 3} | options)


def simulate(problem, method=None, budget=10):
    return vj.simulate(problem, method or tree.varde(), budget=budget, runs=2)


def plan(problem, method=None, **options):
    return tree.plan(problem, method or tree.varde(), **{"budget": 10, "key": KEY} | options)


LOOP, KEY = np.ones((1, 1, 1)), jax.random.key(0)

CASES = {
    "ragged: row 1 has 3 cells": lambda: tree.frozen_lake(["SF", "FFG"]),
    "no goal": lambda: tree.frozen_lake(["SF", "FH"]),
    "exactly one start": lambda: tree.frozen_lake(["SS", "FG"]),
    "row 0 has 'x'": lambda: tree.frozen_lake(["Sx", "FG"]),
    "grid must be a list of strings": lambda: tree.frozen_lake("SFG"),
    "success_probability must be at most 1": lambda: tree.frozen_lake(success_probability=1.2),
    "success_probability must be finite": lambda: tree.taxi(success_probability=np.nan),
    "turn_probability must be at most 0.5": lambda: tree.sailing(turn_probability=0.6),
    "initial_wind must be at most 7": lambda: tree.sailing(initial_wind=8),
    "horizon must be at least 1": lambda: tree.sailing(horizon=0),
    "the model has 8,000,000,000,000 states": lambda: tree.sailing(10**6),
    "the model has over 1e15 states": lambda: tree.synthetic_tree(10, 5000),
    "action_noise must be at least 0": lambda: tree.synthetic_tree(action_noise=-0.1),
    "leaves must be given": lambda: tree.synthetic_tree(4, 4),
    "each index of leaves must be at most 242": lambda: tree.synthetic_tree(leaves={243: (0, 1)}),
    r"standard deviation of leaves\[1\]": lambda: tree.synthetic_tree(leaves={1: (0, -1)}),
    "coordinate of destination must be at most 4": lambda: tree.taxi(destination=(5, 0)),
    "passenger must be a pair": lambda: tree.taxi(passenger=3),
    r"transitions\[0, 0\] must sum to 1": lambda: tree.tabular(LOOP / 2, [[0]], horizon=1),
    r"rewards\[0, 0\] must be finite": lambda: tree.tabular(LOOP, [[np.nan]], horizon=1),
    "rewards must have shape": lambda: tree.tabular(LOOP, [0, 0], horizon=1),
    "start state has no legal action": lambda: simulate(tree.tabular(0 * LOOP, [[0]], horizon=1)),
    "step must be a function": lambda: custom(None),
    "start must be a pytree of arrays": lambda: custom(start="home"),
    r"\(next_state, reward, done\), got 2 values": lambda: custom(lambda k, s, a: (s, 0.0)),
    r"single number as reward, got shape \(2,\)": lambda: custom(lambda k, s, a: (s, jnp.zeros(2), False)),
    "single number as done, got None": lambda: custom(lambda k, s, a: (s, 0.0, None)),
    "a bool as done": lambda: custom(lambda k, s, a: (s, False, 0.5)),
    "must have the structure and the shapes of start": lambda: custom(lambda k, s, a: ((s, s), 0.0, False)),
    r"leaves 'x': shapes: \(2,\) != \(\)": lambda: custom(
        lambda k, s, a: ({"x": jnp.ones(2)}, 0, 0), {"x": 0}
    ),
    "one bool for each of the 2 actions": lambda: custom(legal=lambda state: jnp.ones(3, bool)),
    "root_values must have one number for each": lambda: custom(root_values=[1]),
    "reads the true transition law": lambda: simulate(custom(), tree.bts(edge_reward="frozen")),
    "temperature must be positive": lambda: tree.varde(temperature=0),
    "value_source must be one of": lambda: tree.varde(value_source="max"),
    "did you mean 'frozen'": lambda: tree.ments(edge_reward="froze"),
    "epsilon must be at most 1": lambda: tree.uct(epsilon=2),
    "must be one of 'auto'": lambda: tree.uct(c="big"),
    "max_nodes must be at least 2": lambda: tree.dents(max_nodes=0),
    "method must be a tree-search method": lambda: simulate(tree.taxi(), bandit.varde()),
    r"takes [\d,.]+ MB and a chunk of 2 needs .* GB.*max_nodes": lambda: simulate(
        tree.sailing(), budget=10**9
    ),
    r"a chunk of 1 needs .* GB.*max_nodes": lambda: plan(tree.sailing(), budget=10**8),
    "problem must be a search problem": lambda: plan(bandit.bernoulli([0, 1])),
    "state must be at most 15": lambda: plan(tree.frozen_lake(), state=16),
    "state must have the structure and the shapes of start": lambda: plan(custom(), state=jnp.zeros(2)),
    "depth must be at most 10": lambda: plan(tree.frozen_lake(), depth=11),
    "key must be a JAX random key": lambda: plan(tree.frozen_lake(), key=0),
    r"jax.random.key\(0\), got key<fry> of shape \(2,\)": lambda: plan(custom(), key=jax.random.split(KEY)),
    "nearest goal is 14 steps away, but horizon is 10": lambda: tree.frozen_lake(
        ["S" + "F" * 7, *["F" * 8] * 6, "F" * 7 + "G"]
    ),
    "cut the start off from every goal": lambda: tree.frozen_lake(["SH", "HG"]),
    "transpositions must be True or False": lambda: tree.auto_varde(transpositions="no"),
    "state holds float32 where start holds int32": lambda: plan(custom(), state=0.5),
    "which would truncate it": lambda: jax.jit(lambda state: plan(custom(), state=state))(2.0),
    "depth must be one whole number, got float32": lambda: jax.jit(lambda x: plan(custom(), depth=x))(0.5),
    "action must be at most 3": lambda: tree.frozen_lake().step(KEY, 0, 4),
    "action must be at least 0": lambda: custom().step(KEY, 0, tree.NO_ACTION),
    "action must be a whole number": lambda: custom().step(KEY, 0, 0.5),
    "action 3 is not legal in state 7": lambda: tree.sailing().step(KEY, 7, 3),
    r"player\(state\): missing": lambda: custom(player=lambda state, parameters: 0),
    "player must be a function": lambda: custom(player=0),
    "player must return 0 or 1, but gives -1 at start": lambda: custom(player=lambda state: -1),
    "player must return one number": lambda: custom(player=lambda state: jnp.ones(2)),
    r"player\[0\] must be 0 or 1, got 2": lambda: tree.tabular(LOOP, [[0]], horizon=1, player=[2]),
    "a 0 or a 1 for each of the 1 states": lambda: tree.tabular(LOOP, [[0]], horizon=1, player=[0, 1]),
    "value must be a function": lambda: plan(custom(), value=0.5),
    r"value\(key, state\): too many": lambda: plan(custom(), value=lambda state: 0.0),
    "one number, got tuple": lambda: plan(custom(), value=lambda key, state: (jnp.ones(2), 0.0)),
    "value must return one number": lambda: plan(custom(), value=lambda key, state: jnp.zeros(2)),
    "one weight for each of the 2 actions": lambda: plan(custom(), prior=lambda state: jnp.ones(3)),
    "memory must come from tree.memory": lambda: plan(custom(), memory=True, depth=0),
    "memory needs depth": lambda: plan(custom(), memory=tree.memory(custom(), tree.varde(), budget=10)),
    "made for a budget of at most 5": lambda: plan(
        custom(), depth=0, memory=tree.memory(custom(), tree.varde(), budget=5)
    ),
    "memory does not fit": lambda: plan(
        custom(), depth=0, memory=tree.memory(custom(), tree.uct(), budget=10)
    ),
    "the same problem, method": lambda: tree.plan(
        custom(), tree.ments(), budget=9, key=KEY, depth=0, memory=tree.memory(custom(), tree.bts(), budget=9)
    ),
    "needs transpositions=False": lambda: tree.rents(relative_to="previous", transpositions=True),
    "takes no value function": lambda: tree.memory(
        custom(), tree.rents(relative_to="previous"), budget=9, value=lambda key, state: 0.0
    ),
    "backend must be one of": lambda: plan(custom(), backend="fast"),
    "largest_order must be at most 3": lambda: tree.inventory(3),
    "success_probability must be at least 0": lambda: tree.deep_sea(success_probability=-1),
}


@pytest.mark.parametrize("message", CASES)
def test_bad_input_is_refused_before_a_search_compiles(message, compilations):
    with pytest.raises(ValueError, match=message):
        CASES[message]()
    assert not [name for name in compilations if "play" in name or "plan" in name]


def test_a_problem_with_nothing_to_find_is_pointed_out():
    with pytest.warns(UserWarning, match="every policy is worth 0 within the horizon of 2"):
        tree.tabular(LOOP, [[0]], horizon=2).prepare(tree.uct(), 5)


def test_a_backup_that_cannot_read_its_children_is_refused_on_a_graph():
    class Blind(type(tree.bts())):
        look_ahead = tree.Method.look_ahead

    with pytest.raises(
        ValueError, match="Blind has node summaries, so with transpositions it needs look_ahead"
    ):
        plan(custom(), Blind(1.0, 0.5, False, transpositions=True))


@pytest.mark.parametrize("hook", ["scale_node", "new_node", "scale_edge"])
def test_a_method_that_lacks_what_a_game_or_a_guide_needs_is_refused(hook):
    lacking = type("Lacking", (type(tree.bts()),), {hook: getattr(tree.Method, hook)})(1.0, 0.5, False)
    problem, value = custom(player=lambda state: 0, discount=0.5), lambda key, state: 0.0
    with pytest.raises(ValueError, match=f"Lacking.* needs {hook}"):
        plan(problem, lacking, value=value, memory=tree.memory(problem, lacking, budget=10, value=value))


def test_a_method_that_selects_no_legal_action_is_reported():
    class Broken(type(tree.uct())):
        def select(self, node):
            return ~node.legal

    with pytest.raises(ValueError, match="selected no legal action"):
        plan(custom(legal=lambda state: jnp.array([True, False])), Broken(1.0, 0.0))
