import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize_scalar

from tests.mdp.reference import REFERENCE
from varde_jax import mdp

EXAMPLE = [np.array(REFERENCE["solver_example"][name]) for name in ("kernel", "policy", "u", "b", "c")]


def random_problem(seed, decades, states=5, actions=3):
    generator = np.random.default_rng(seed)
    kernel = generator.dirichlet(np.full(states, 0.3), (states, actions)) * 0.99 + 0.01 / states
    u, b, c = 10 ** generator.uniform(0, decades, (3, states, actions))
    return kernel, generator.integers(actions, size=states), u, b, c[:, 0]


def by_linear_programs(kernel, policy, u, b, c):
    """The least mass of a balanced flow with U ≤ 1: a linear program for each t = max c/ω."""
    states, actions, _ = kernel.shape
    followed = policy[:, None] == np.arange(actions)
    balance = (np.repeat(np.eye(states), actions, axis=0) - kernel.reshape(-1, states)).T[:-1]

    def mass(logit):
        t = 1 / (1 + np.exp(-logit)) / b[~followed].max()
        least = np.where(followed, c[:, None] / t, u / (1 - np.where(followed, 0, b) * t)).ravel()
        bounds = [(x, None) for x in least / least.sum()]
        return (
            least.sum()
            * linprog(np.ones(len(least)), A_eq=balance, b_eq=np.zeros(states - 1), bounds=bounds).fun
        )

    return minimize_scalar(mass, bounds=(-20, 20), method="bounded", options={"xatol": 1e-7}).fun


def test_the_reference_example():
    solution = mdp.solve_allocation(*EXAMPLE)
    assert solution.objective == pytest.approx(REFERENCE["solver_example"]["objective"], rel=2e-6)
    solution = mdp.solve_allocation(*EXAMPLE, tolerance=1e-8)  # the shares are given to six decimals
    np.testing.assert_allclose(solution.shares, REFERENCE["solver_example"]["allocation"], atol=2e-6)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([0, 1, 3, 6]))
def test_agrees_with_linear_programs(seed, decades):
    kernel, policy, u, b, c = problem = random_problem(seed, decades)
    shares, objective, *_ = mdp.solve_allocation(*problem)
    assert objective == pytest.approx(by_linear_programs(*problem), rel=1e-4)
    followed = policy[:, None] == np.arange(3)
    assert objective == pytest.approx((u / shares + b * (c / shares[followed]).max())[~followed].max())
    assert shares.min() > 0 and shares.sum() == pytest.approx(1)
    np.testing.assert_allclose(shares.sum(axis=1), np.einsum("sa,sax->x", shares, kernel), atol=2e-6)


def test_a_long_river_agrees_with_linear_programs():
    # The flow must pass upstream through every state, so its mass is far above that of the bounds.
    kernel = mdp.river_swim(30).transitions * (1 - 1e-3) + 1e-3 / 30
    u = np.ones((30, 2))
    u[-1, 0] = 1e6
    problem = (kernel, np.zeros(30, int) + (np.arange(30) > 25), u, np.ones((30, 2)), np.ones(30))
    assert mdp.solve_allocation(*problem).objective == pytest.approx(by_linear_programs(*problem), rel=1e-4)


def test_under_jit_and_vmap_a_failure_is_flagged_and_is_not_nan():
    stuck = (np.eye(5)[np.zeros((5, 3), int)], *EXAMPLE[1:])  # no flow can return from state 0
    problems = [np.stack(parts) for parts in zip(EXAMPLE, random_problem(0, 2), stuck, strict=True)]
    with jax.enable_x64(True):
        batch = jax.tree.map(np.asarray, jax.jit(jax.vmap(mdp.solve_allocation))(*problems))
    assert batch.converged.tolist() == [True, True, False]
    assert np.isfinite(batch.shares).all() and np.isfinite(batch.objective).all()
    np.testing.assert_allclose(batch.shares[1], mdp.solve_allocation(*random_problem(0, 2)).shares, atol=1e-8)
    with pytest.raises(ValueError, match="did not converge"):
        mdp.solve_allocation(*stuck)


def test_refusals():
    kernel, policy, u, b, c = EXAMPLE
    with pytest.raises(ValueError, match="did not converge in 2 iterations"):
        mdp.solve_allocation(*EXAMPLE, max_iterations=2)
    with pytest.raises(ValueError, match="needs float64"):
        jax.jit(mdp.solve_allocation)(*EXAMPLE)
    with pytest.raises(ValueError, match=r"u\[0, 0\] must be positive"):
        mdp.solve_allocation(kernel, policy, 0 * u, b, c)
    with pytest.raises(ValueError, match="b must have shape"):
        mdp.solve_allocation(kernel, policy, u, b.T, c)
