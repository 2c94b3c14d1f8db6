"""The search, trial for trial, against plain Python fed with the same random numbers."""

import jax
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import varde_jax as vj
from tests.tree.plain import Search
from varde_jax import tree
from varde_jax.backend.xla.rules import SHORT
from varde_jax.core import table
from varde_jax.core.hints import ON_ACCELERATOR
from varde_jax.core.random import Stream
from varde_jax.engine import programs
from varde_jax.engine.batch import on_device
from varde_jax.tree.run import TRIALS
from varde_jax.tree.search import levels
from varde_jax.tree.search.transpositions import Entry, Index

BUDGET, HORIZON, STATES = 60, 3, 6
VALUES = "policy_value", "root_estimate"


def random_model(seed, actions, unreachable=0, game=False):
    """Noisy rewards, two outcomes an action, some illegal actions, and a terminal last state."""
    generator = np.random.default_rng(seed)
    transitions = np.zeros((STATES, actions, STATES))
    for state, action in np.ndindex(STATES - 1, actions):
        if action == state % actions or generator.random() < 0.8:
            transitions[state, action, generator.choice(STATES, 2, replace=False)] = generator.dirichlet(
                [2, 2]
            )
    transitions = np.pad(transitions, [(0, unreachable), (0, 0), (0, unreachable)])
    rewards, stds = generator.normal(size=transitions.shape), generator.uniform(0.1, 1, transitions.shape)
    player = generator.integers(2, size=len(transitions)) if game else None
    model = tree.tabular(transitions, rewards, horizon=HORIZON, discount=0.9, reward_stds=stds, player=player)
    return model.replace(open_ended=True)


def draws(seed, run):
    trials, counters = np.arange(BUDGET)[:, None, None], np.arange(4 * HORIZON).reshape(HORIZON, 4)
    streams = Stream.from_seed(seed).at(run).at(TRIALS).at(trials, counters)
    uniform, normal = np.asarray(streams.uniform(), float), np.asarray(streams.normal(), float)
    return np.stack([uniform[..., 3], uniform[..., 0], normal[..., 1], normal[..., 2]], axis=-1)


@pytest.mark.parametrize(
    ("name", "edge_reward", "actions", "shape"),
    [
        ("dp", "running", 3, "tree"),
        ("uct", "running", 3, "tree"),
        ("bts", "frozen", 3, "tree"),
        ("ments", "running", 3, "tree"),
        ("rents", "running", 3, "tree"),
        ("tents", "running", SHORT + 1, "tree"),
        ("auto", "running", 3, "graph"),
        ("bellman", "running", 3, "hashed graph"),
        ("dents", "frozen", 3, "graph"),
        ("dents", "frozen", 3, "tree of a game"),
        *(
            pytest.param(*case, marks=pytest.mark.full)
            for case in [
                ("mean", "running", 3, "tree"),
                ("published rents", "running", 3, "tree"),
                ("published rents", "running", 3, "tree of a game"),
                ("dents", "running", 3, "tree"),
                ("auto", "running", 3, "tree"),
                ("auto", "running", SHORT + 1, "hashed graph"),
                ("bellman", "running", 3, "tree"),
                *(
                    (name, "running", 3, "graph")
                    for name in ("dp", "mean", "uct", "bts", "ments", "rents", "tents")
                ),
                *(
                    (name, "running", 3, f"{shape} of a game")
                    for name in ("dp", "mean", "uct", "bellman", "bts", "ments", "rents", "tents", "dents")
                    for shape in ("tree", "graph")
                ),
                ("auto", "running", 3, "tree of a game"),
                ("auto", "running", 3, "graph of a game"),
            ]
        ),
    ],
)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**32), scale=st.floats(0.5, 3), other=st.floats(0.1, 0.9))
def test_every_method_equals_plain_python(name, edge_reward, actions, shape, seed, scale, other):
    model = random_model(
        seed, actions, unreachable=2 * BUDGET * (shape == "hashed graph"), game="game" in shape
    )
    graph = {"transpositions": "graph" in shape}
    if name in ("dp", "mean"):
        method = tree.varde(temperature=scale, variance_floor=other, value_source=name, **graph)
    elif name in ("uct", "bellman"):
        method = tree.uct(c=scale, epsilon=other, value_source="mean" if name == "uct" else "dp", **graph)
    elif name == "auto":
        # Trials of three steps are hot at the rule's own temperatures, so half of the cases are colder.
        scale, other = (400, 4) if seed % 2 == 0 else (10 * scale, other)
        method = tree.auto_varde(**graph)
        if seed % 2:
            method = method.replace(first_temperature=scale, last_temperature=other)
    elif name == "published rents":
        method = tree.rents(temperature=scale, epsilon=other, relative_to="previous")
    else:
        method = getattr(tree, name)(temperature=scale, epsilon=other, edge_reward=edge_reward, **graph)
    result = vj.simulate(
        model, method, budget=BUDGET, runs=2, seed=seed, record="nodes", per_run=True, workers=1
    )
    solution = model.solve()
    for run in range(2):
        plain = Search(model, name, scale, other, edge_reward == "frozen", "graph" in shape, BUDGET)
        for trial in draws(seed, run):
            plain.trial(trial)
        assume(not plain.is_blurred)
        tied = plain.recommended(plain.root)
        estimates = plain.estimates(plain.root)[tied]
        regrets = solution.optimal_value - solution.root_values[plain.root.legal[tied]]
        expected = {
            "nodes": plain.size,
            "policy_value": plain.policy_value(plain.root, model.start, 0),
            "root_estimate": estimates.mean(),
            "root_regret": regrets.mean(),
            "root_error": (regrets > 1e-9).mean(),
            "estimate_abs_error": np.abs(estimates - solution.optimal_value).mean(),
        }
        assert {name: result.values(name)[run, -1] for name in expected} == pytest.approx(expected, abs=1e-4)


@given(seed=st.integers(0, 2**32), power=st.integers(-40, 40))
def test_scaling_the_rewards_changes_nothing_that_auto_varde_does(seed, power):
    def metrics(unit):
        model = random_model(seed, 3)
        noise = jax.tree.map(lambda stds: unit * stds * (seed % 2), model.reward_noise)
        rewards = {name: unit * getattr(model, name) for name in ("rewards", "expected_rewards")}
        options = {"budget": BUDGET, "runs": 2, "record": "nodes", "per_run": True, "workers": 1}
        method = tree.auto_varde()
        result = vj.simulate(model.replace(reward_noise=noise, **rewards), method, **options)
        return np.array([result.values("nodes"), *(result.values(name) / unit for name in VALUES)])

    np.testing.assert_allclose(metrics(1.7**power), metrics(1), rtol=1e-4, atol=1e-5)


def test_chunks_and_checkpoints_change_nothing():
    def values(**options):
        result = vj.simulate(
            random_model(0, 3), tree.varde(), budget=BUDGET, runs=21, per_run=True, **options
        )
        return np.array([result.values(name)[:, -1] for name in VALUES])

    np.testing.assert_array_equal(
        values(chunk_size=2, record="nodes"), values(chunk_size=19, checkpoints=[1, 7, 59], workers=1)
    )


@pytest.mark.parametrize(("on_accelerator", "expected"), [(False, 3), (True, 50)])
def test_a_batch_takes_the_levels_of_its_longest_episode(on_accelerator, expected):
    def episode(length):
        _, notes, taken = levels.down(lambda left, level: (left - 1, left), lambda left: left > 0, length, 50)
        return taken, levels.up(lambda total, level: 10 * total + notes[level].clip(0), 0, taken)

    with ON_ACCELERATOR(on_accelerator):
        taken, digits = jax.vmap(episode, out_axes=(None, 0))(np.array([1, 3, 0]))
    assert taken == expected and digits.tolist() == [1, 123, 0]


@pytest.mark.full
@pytest.mark.parametrize("method", [tree.varde(), tree.auto_varde()], ids=["tree", "graph"])
def test_a_search_that_takes_every_level_as_on_a_gpu_finds_the_same(method):
    def metrics(on_accelerator):
        run = on_device(random_model(0, 3).replace(horizon=12).prepare(method, BUDGET))
        with ON_ACCELERATOR(on_accelerator):
            return jax.jit(lambda stream: run.metrics(run.advance(run.init(stream), 0, BUDGET), BUDGET))(
                Stream.from_seed(0)
            )

    assert jax.tree.map(float, metrics(True)) == pytest.approx(jax.tree.map(float, metrics(False)), abs=1e-5)


def test_new_numbers_compile_nothing(compilations):
    options = {"budget": BUDGET, "runs": 2, "record": "nodes", "workers": 1}
    vj.simulate(random_model(0, 3), tree.varde(), **options)
    compilations.clear()
    vj.simulate(random_model(1, 3), tree.varde(temperature=7, variance_floor=0), seed=5, **options)
    assert not compilations


def test_with_running_rewards_the_root_estimate_tends_to_the_optimal_value():
    problem = tree.synthetic_tree(2, 3, leaves={0: (3, 1), 5: (6, 4)})
    method = tree.varde(temperature=2)
    result = vj.simulate(problem, method, budget=10_000, checkpoints=[100, 1000], runs=64, workers=1)
    errors, estimate = result.curve("estimate_abs_error").mean, result.estimate("root_estimate")
    assert np.all(errors[1:] < errors[:-1] / 2)  # at the rate 1/√T, each is a third of the last
    assert abs(estimate.mean - problem.solve().optimal_value) < 4 * estimate.stderr


@given(labels=st.lists(st.tuples(st.integers(-2, 2), st.integers(0, 2)), max_size=30))
def test_the_index_finds_what_a_dictionary_does(labels):
    """Only a label's first word is hashed, so most of these collide."""
    problem = tree.custom(lambda key, state, action: (state, 0.0, False), 0, actions=1, horizon=2)
    index, nodes = Index.empty(problem, 15), {}
    for label in labels:
        index, found = _find_and_add(index, np.int32(label), nodes.get(label, len(nodes) + 2))
        assert found.tolist() == [0, nodes.get(label, 0)]
        nodes.setdefault(label, len(nodes) + 2)


@given(entries=st.dictionaries(st.tuples(*[st.integers(0, 2)] * 3), st.booleans(), max_size=15))
def test_a_shared_index_that_is_filled_at_once_finds_what_a_dictionary_does(entries):
    """A key is a level and a label, and some entries have no node."""
    keys, nodes = np.int32(list(np.ndindex(3, 3, 3))), np.zeros(27, np.int32)
    for key, is_there in entries.items():
        place = np.ravel_multi_index(key, (3, 3, 3))
        nodes[place] = is_there * (place + 2)
    np.testing.assert_array_equal(_fill_and_find(keys[:, 0], keys[:, 1:], nodes), nodes)


@jax.jit
def _fill_and_find(levels, labels, nodes):
    return jax.vmap(Index.one_table(2, 15).filled(levels, Entry(nodes, labels)).find)(levels, labels)[1]


@jax.jit
def _find_and_add(index, label, node):
    index = index.reaching(2)
    places, found = jax.vmap(index.find, (0, None))(np.arange(2), label)
    for level in range(2):
        index = index.add(level, places[level], Entry(node * level, label))
    return index, found


@pytest.mark.parametrize("method", [tree.varde(), tree.auto_varde()], ids=["tree", "graph"])
def test_a_search_lowers_for_cuda_with_no_call_to_the_host(method):
    search = jax.vmap(lambda key: tree.plan(tree.synthetic_tree(), method, budget=50, key=key).action)
    keys = jax.random.split(jax.random.key(0))
    text = jax.jit(search).trace(keys).lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.while" in text and "callback" not in text


@pytest.mark.parametrize("size", [5, SHORT + 3])
@given(data=st.data())
def test_picks_follow_the_weights(size, data):
    weights = np.array(
        data.draw(st.lists(st.sampled_from([0, 0, 1e-3, 0.3, 7]), min_size=size, max_size=size))
    )
    uniforms = np.append(np.arange(4096) / 4096, 1 - 2**-24)
    picks = np.asarray(_picks(weights, uniforms))
    if weights.any():
        assert np.all(picks >= 0) and weights[picks].all()
        np.testing.assert_allclose(
            np.bincount(picks, minlength=size) / 4096, weights / weights.sum(), atol=1e-3
        )
    else:
        assert np.all(picks == tree.NO_ACTION)


_picks = jax.jit(jax.vmap(table.pick, (None, 0)))


def test_a_choice_does_not_depend_on_where_the_compiler_fuses_a_product_and_a_sum(monkeypatch, no_llvm):
    no_llvm()
    # Unoptimised code fuses them in some copies of a score and not in others.
    monkeypatch.setattr(programs, "options", lambda device: {"xla_backend_optimization_level": 0})
    test_every_method_equals_plain_python.hypothesis.inner_test("uct", "running", 3, "tree", 0, 1.5, 0.5)
