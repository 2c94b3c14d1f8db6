"""The paper's settings against an independent implementation."""

import numpy as np
import pytest

import varde_jax as vj
from tests.tree.reference import REFERENCE, distances
from varde_jax.paper import tree_search as paper

METHODS = list(paper.methods("taxi"))
FULL_RUNS = {"synthetic_tree": 512, "frozen_lake": 64, "sailing": 32, "taxi": 48}


def compare(instance, name, method, *, checkpoints, runs):
    result = vj.simulate(
        paper.INSTANCES[instance].problem,
        method,
        budget=checkpoints[-1],
        checkpoints=checkpoints,
        runs=runs,
        record="nodes",
        progress=False,
    )
    found = distances(result, instance, name)
    values = {trials: round(found[trials, "policy_value"], 1) for trials in checkpoints}
    worst = max(found, key=lambda key: abs(found[key]))
    print(
        f"{instance} {name}: {result.estimate('policy_value')}, z {values}, worst {worst} {found[worst]:.1f}"
    )
    assert abs(found[worst]) < 4
    return result


@pytest.mark.parametrize("instance", paper.INSTANCES)
def test_exact_values(instance):
    solution, exact = paper.INSTANCES[instance].problem.solve(), REFERENCE[instance]["exact"]
    assert solution.optimal_value == pytest.approx(exact["optimal_value"], abs=1e-9)
    assert solution.uniform_value == pytest.approx(exact["uniform_policy_value"], abs=1e-9)
    root_values = [-np.inf if q is None else q for q in exact["optimal_root_q"]]
    np.testing.assert_allclose(solution.root_values, root_values, atol=1e-9)


@pytest.mark.parametrize(
    ("instance", "name", "runs"),
    [
        ("synthetic_tree", "VarDE", 512),
        ("frozen_lake", "UCT", 128),
        pytest.param("sailing", "DENTS", 32, marks=pytest.mark.full),
        pytest.param("taxi", "TENTS", 64, marks=pytest.mark.full),
    ],
)
def test_a_quick_subset_agrees(instance, name, runs):
    compare(instance, name, paper.methods(instance)[name], checkpoints=[1000], runs=runs)


@pytest.mark.full
@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("instance", paper.INSTANCES)
def test_every_cell_agrees(instance, name):
    checkpoints = [1000, paper.INSTANCES[instance].budget]
    compare(instance, name, paper.methods(instance)[name], checkpoints=checkpoints, runs=FULL_RUNS[instance])


@pytest.mark.full
@pytest.mark.parametrize("name", ["VarDE", "BTS"])
def test_running_rewards_agree(name):
    method = paper.methods("synthetic_tree", edge_reward="running")[name]
    compare("synthetic_tree", f"{name}-running-reward", method, checkpoints=[1000, 5000], runs=512)
