"""The environments away from the paper's settings, and the memory of their searches."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import varde_jax as vj
from varde_jax import tree
from varde_jax.engine.batch import on_device
from varde_jax.engine.chunks import Footprint, footprint, plan_chunks
from varde_jax.paper import tree_search as paper
from varde_jax.tree.methods.uct import UCT
from varde_jax.tree.problems.tabular import Tabular
from varde_jax.tree.search.storage import tree_bytes


@pytest.mark.parametrize(
    ("problem", "value"),
    [
        (tree.frozen_lake(["SFF", "HHG"], success_probability=1, discount=0.5), 0.5**3),
        (tree.frozen_lake(["SG"], horizon=2, success_probability=0.4, discount=1), 1 - 0.6**2),
        (tree.sailing(4, turn_probability=0, base_cost=2), -6),
        (tree.sailing(2, turn_probability=0, initial_wind=3, base_cost=0), -2 * 1.5),
        (tree.taxi(success_probability=1, passenger=(0, 2), destination=(0, 1)), 20 - 6 - 1 - 5),
        (tree.taxi(2, success_probability=1, destination=(0, 1), walls=[]), 18),
        (tree.synthetic_tree(2, 2, action_noise=0.5, leaves={3: (16, 1)}), 16 * 0.75**2),
        (tree.deep_sea(3, success_probability=1), 1 - 3 * 0.01),
        (tree.deep_sea(3, success_probability=0.5, move_cost=0), 0.5**3),
        (tree.inventory(4, horizon=2, largest_order=4, customers=2, buy_probability=1), 16 - 4 - 3 - 0.5),
        (tree.inventory(1, horizon=1, largest_order=1, customers=2, order_cost=0), 0.75 * 4 - 1 - 0.25 / 4),
    ],
)
def test_optimal_values_by_hand(problem, value):
    assert problem.solve().optimal_value == pytest.approx(value)


@given(size=st.integers(2, 5), chance=st.floats(0, 1))
def test_each_action_has_a_distribution_over_distinct_states(size, chance):
    for problem in (
        tree.frozen_lake(["S" + "F" * size, "H" * size + "G"], success_probability=chance),
        tree.sailing(size, turn_probability=chance / 2),
        tree.taxi(size, success_probability=chance, destination=(1, 1), walls=[(0, 0), (0, size - 1)]),
        tree.synthetic_tree(size, 2, action_noise=chance, leaves={}),
        tree.inventory(size, largest_order=2, buy_probability=chance),
        tree.deep_sea(size, success_probability=chance),
    ):
        chances, states = problem.probabilities[problem.allowed], problem.successors[problem.allowed]
        assert chances.min() >= 0
        np.testing.assert_allclose(chances.sum(axis=1), 1)
        assert all(len(set(row[p > 0])) == (p > 0).sum() for row, p in zip(states, chances, strict=True))


def test_constructors_accept_tracers():
    def value(chance):
        return (
            tree.frozen_lake(["SG"], horizon=2, success_probability=chance, discount=1).solve().optimal_value
        )

    assert jax.jit(jax.grad(value))(0.4) == pytest.approx(2 * 0.6)


@pytest.mark.parametrize("workers", [1, 2, 4])
def test_chunks_of_sailing_trees_hold_two_gigabytes(workers):
    problem, budget, _ = paper.INSTANCES["sailing"]
    for method in paper.methods("sailing").values():
        run, size = problem.prepare(method, budget), tree_bytes(problem, method, budget)
        chunk, _ = plan_chunks(
            run, Footprint(size, 1), runs=100, chunk_size=None, workers=workers, device=jax.devices("cpu")[0]
        )
        assert 2**30 < chunk * workers * size <= 2**31


SUMMARY_WORDS = 1


class WideUCT(UCT):
    def leaf(self, visits):
        return (jax.numpy.zeros(()),) * SUMMARY_WORDS


def test_the_size_of_a_search_follows_a_changed_global(monkeypatch):
    problem, method = tree.frozen_lake(), WideUCT(**vars(tree.uct()))

    def sizes():
        run = on_device(problem.prepare(method, 100))
        return np.array([tree_bytes(problem, method, 100), footprint(run, (100,), ()).bytes])

    before = sizes()
    monkeypatch.setitem(globals(), "SUMMARY_WORDS", 20)
    assert (sizes() > before).all()


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of peak memory")
def test_the_papers_sailing_runs_finish_in_four_gigabytes():
    program = """
import re, varde_jax as vj
from varde_jax.paper import tree_search as paper
method = paper.methods("sailing")["VarDE"]
checkpoints = range(1000, 30_000, 1000)
result = vj.simulate(vj.tree.sailing(), method, budget=30_000, runs=100, checkpoints=checkpoints)
peak = re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]  # ru_maxrss would count the parent's
print(result.estimate("policy_value"), 1024 * int(peak))
"""
    printed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    print(printed)
    assert int(printed.split()[-1]) < 4e9


@pytest.mark.parametrize("unit", [1e-12, 1, 1e9])
def test_which_root_actions_are_wrong_does_not_depend_on_the_unit(unit):
    leaves = {0: (0.3 * unit, 0), 1: ((0.1 + 0.2) * unit, 0), 2: (0.29 * unit, 0)}
    run = tree.synthetic_tree(3, 1, action_noise=0, leaves=leaves).prepare(tree.uct(), 10)
    assert run.optimum.wrong.tolist() == [False, False, True]


def test_tiny_chances_are_drawn_at_their_rates(monkeypatch, tiny=1e-8, count=4000):
    """Only draws in the first step of 2⁻²⁴ can meet this chance, so only those are made."""
    moves = np.zeros((3, 1, 3))
    moves[0, 0] = 0, tiny, 1 - tiny
    problem, noise = tree.tabular(moves, moves == tiny, horizon=1), Tabular.noise

    def in_the_first_step(self, draw):
        return noise(self, lambda index: draw(index).replace(high=draw(index).high & 255))

    monkeypatch.setattr(Tabular, "noise", in_the_first_step)
    keys = jax.random.split(jax.random.key(0), count)
    for share in (
        vj.simulate(problem, tree.varde(), budget=count, runs=1).estimate("root_estimate").mean,
        tree.plan(problem, tree.varde(), budget=count, key=keys[0]).values[0],
        jax.jit(jax.vmap(lambda key: problem.step(key, 0, 0)[1]))(keys).mean(),
    ):
        assert stats.binomtest(round(count * float(share)), count, tiny * 2**24).pvalue > 1e-4


def test_a_policys_value_lies_between_those_of_the_worst_and_the_best():
    """Its interval needs those, where all runs agree."""
    problem = tree.tabular(np.ones((1, 3, 1)), [[-1, 0, 2]], horizon=3)
    value = problem.prepare(tree.uct(), 10).describe()["policy_value"]
    assert (value.low, value.high) == (-3, 6)
