"""Agreement with an independent implementation. Add -s to see the figures."""

import numpy as np
import pytest

import varde_jax as vj
from tests.mdp.reference import REFERENCE, distance
from varde_jax import mdp
from varde_jax.cli.reproduce.policy import default_runs
from varde_jax.paper import policy as paper
from varde_jax.stats.estimate import Estimate

FIGURE = {name.lower().replace("-", "_"): agent for name, agent in paper.methods().items()}
ABLATIONS = {
    "varde_no_weights": paper.ablations()["VarDE, uniform weights"],
    "varde_unit_variance": paper.ablations()["VarDE, unit variance"],
    "q_learning_most_visited": paper.ablations()["Q-learning, most visited"],
}
VARIANTS = {
    "varde_zero_init": mdp.varde(initial_value=0),
    "varde_exact_ties": mdp.varde(tie_absolute=0, tie_relative=0),
    "varde_tau_1": mdp.varde(temperature=1),
    "q_learning_zero_init": mdp.q_learning(initial_value=0),
    "q_learning_eps_0.1": mdp.q_learning(exploration_floor=0.1),
    "uniform_actions": mdp.q_learning(exploration_floor=1),
    "psrl_mean_model": mdp.psrl(answer="mean_model"),
    "mf_bpi_optimistic_readout": mdp.mf_bpi(initial_readout=100),
}
AGENTS = FIGURE | ABLATIONS | VARIANTS

# The reference stops its solver after 30 steps, when about half of these cells' solves have not converged.
TRUNCATED = {
    ("mdp_nas", "R30"): mdp.mdp_nas(solver="truncated"),
    ("ps_mdp_nas", "R30"): mdp.ps_mdp_nas(solver="truncated"),
}


def check(cell, environment, runs):
    problem, budget = paper.INSTANCES[environment]
    agent = TRUNCATED.get((cell, environment), AGENTS[cell])
    result = vj.simulate(problem, agent, budget=budget, runs=runs, per_run=True, progress=False)
    values = result.values("proximity")[:, -1].astype(float)
    estimate = Estimate(values.mean(), values.std(ddof=1) / np.sqrt(runs), None, None)
    share = distance(estimate, runs, environment, cell)
    print(
        f"\n{cell} {environment}: {estimate.mean:.4f} ± {estimate.stderr:.4f}, {runs} runs, "
        f"{share:.2f} of the limit"
    )
    assert share <= 1


@pytest.mark.parametrize("environment", paper.INSTANCES)
def test_optimal_values_and_constant_policies(environment):
    (problem, budget), expected = paper.INSTANCES[environment], REFERENCE[environment]
    best = problem.solve().values
    assert budget == expected["budget"]
    np.testing.assert_allclose(best, expected["optimal_values"], rtol=0, atol=1e-8)
    gaps = [(best - problem.values([action] * problem.states)).max() for action in range(problem.actions)]
    np.testing.assert_allclose(1 - gaps / best.max(), expected["proximity_of_constant_policy"], atol=1e-8)


@pytest.mark.parametrize(
    "cell",
    ["varde", "varde_no_weights", "varde_tau_1", "q_learning", "q_learning_eps_0.1", "uniform_actions"],
)
def test_a_quick_subset(cell):
    check(cell, "F5", 256)


@pytest.mark.full
def test_psrl_where_it_struggles():
    check("psrl", "R10", 64)


@pytest.mark.full
@pytest.mark.parametrize("cell", FIGURE | ABLATIONS)
@pytest.mark.parametrize("environment", paper.INSTANCES)
def test_every_cell(environment, cell):
    check(cell, environment, default_runs(AGENTS[cell], environment))


@pytest.mark.full
def test_solving_to_convergence_is_what_lifts_ps_mdp_nas_on_r30():
    problem, budget = paper.INSTANCES["R30"]
    solved, truncated = (
        vj.simulate(problem, mdp.ps_mdp_nas(solver=solver), budget=budget, runs=8, record="replans")
        for solver in ("lenient", "truncated")
    )
    assert solved.estimate("solver_failures").mean == 0
    assert truncated.estimate("solver_failures").mean > truncated.estimate("replans").mean / 3
    assert solved.difference(truncated, "proximity").low > 0.2


@pytest.mark.full
@pytest.mark.parametrize("cell", VARIANTS)
@pytest.mark.parametrize("environment", paper.INSTANCES)
def test_every_variant(environment, cell):
    check(cell, environment, min(default_runs(AGENTS[cell], environment), 256))
