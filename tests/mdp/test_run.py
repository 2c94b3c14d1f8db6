"""What every agent's run promises, on awkward problems too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import varde_jax as vj
from tests.mdp.helpers import play, random_arrays
from varde_jax import mdp
from varde_jax.core.random import Stream
from varde_jax.engine.batch import on_device, play_batch, run_indices
from varde_jax.paper.policy import methods


def awkward():
    """States 0 and 1 are the live part, with two equal actions in 0. State 2 absorbs. Nothing leads to 3."""
    transitions = np.zeros((4, 2, 4))
    transitions[0, :, 1] = 1
    transitions[1] = [0.99, 0, 0.01, 0], [0.5, 0.49, 0.01, 0]
    transitions[2, :, 2] = transitions[3, :, 0] = 1
    return mdp.tabular(transitions, [[0.5, 0.5], [0, 1], [0, 0], [0, 0]], discount=0.9)


def same(first, second):
    return all(np.array_equal(first[name], second[name]) for name in first)


def quick(names):
    return [name if name in names else pytest.param(name, marks=pytest.mark.full) for name in methods()]


@pytest.mark.parametrize("name", quick(["VarDE", "PS-MDP-NaS"]))
def test_ties_absorbing_states_and_states_out_of_reach(name):
    metrics = play(awkward(), methods()[name], 1000, runs=8)
    assert (metrics["visits"].sum(axis=(1, 2)) == 1000).all()
    assert metrics["visits"][:, 2].any() and not metrics["visits"][:, 3].any()
    np.testing.assert_array_equal(
        metrics["optimal"], metrics["policy"][:, 1, 1]
    )  # the only choice that matters
    assert metrics["optimal"].any()


@pytest.mark.parametrize("name", quick(["PS-MDP-NaS"]))
def test_chunks_threads_and_checkpoints_change_nothing(name):
    problem, agent = awkward(), methods()[name]
    pieces = play(problem, agent, 1000, runs=8, chunk_size=3, workers=2, checkpoints=[1, 7, 200, 201, 999])
    assert same(play(problem, agent, 1000, runs=8), pieces)
    assert not same(play(problem, agent, 1000, runs=8, seed=1), pieces)


def test_new_numbers_compile_nothing(compilations):
    first = play(mdp.river_swim(4), mdp.varde(), 200)
    compilations.clear()
    assert not same(
        first, play(mdp.river_swim(4, discount=0.9), mdp.varde(temperature=1, variance_floor=1), 200)
    )
    assert not compilations


def test_large_noisy_rewards():
    transitions, rewards = random_arrays(5, 4, 2, 4)
    problem = mdp.tabular(
        transitions, 200 * rewards - 50, discount=0.5, reward_noise="gaussian", reward_stds=20
    )
    metrics = play(problem, mdp.varde(temperature=50, answer="empirical_model"), 5000, runs=32)
    assert metrics["proximity"].min() > 0.99


def test_long_runs_and_high_discounts_use_float64():
    assert not mdp.river_swim(3).prepare(mdp.varde(), 10**6).needs_float64
    assert mdp.river_swim(3).prepare(mdp.varde(), 10**7).needs_float64
    assert mdp.river_swim(3, discount=0.9999).prepare(mdp.varde(), 10).needs_float64


def test_a_solver_that_fails_is_reported():
    with pytest.raises(ValueError, match="in run 0, the allocation solver did not converge"):
        play(awkward(), mdp.ps_mdp_nas(max_iterations=1), 1000, runs=8)


@pytest.mark.full
def test_a_lenient_solver_counts_its_failures():
    result = vj.simulate(
        awkward(), mdp.o_bpi(max_iterations=1, solver="lenient"), budget=50, runs=2, record="replans"
    )
    assert result.estimate("solver_failures").mean == result.estimate("replans").mean > 0


class Constant(mdp.Method):
    action: int
    answered: int

    def select(self, memory, task, history, state, noise):
        return self.action

    def recommend(self, memory, task, history, stream):
        return jnp.full(task.states, self.answered)


def test_a_users_agent_and_its_faults():
    metrics = play(mdp.river_swim(5), Constant(0, 1), 10)
    assert metrics["optimal"].all() and (metrics["visits"][:, 0, 0] == 10).all()
    with pytest.raises(ValueError, match="selected an action that does not exist"):
        play(mdp.river_swim(5), Constant(2, 1), 10)
    with pytest.raises(ValueError, match="recommended an action that does not exist"):
        play(mdp.river_swim(5), Constant(0, -1), 10)


class Counter(mdp.Planner):
    """It counts its updates, and replans at times that differ between runs."""

    def init(self, task, stream):
        return jnp.int32(0)

    def select(self, memory, task, history, state, noise):
        return 1

    def update(self, memory, task, history, step, noise):
        return memory + 1

    def due(self, memory, task, history, step):
        return step.next_state == 0

    def replan(self, memory, task, history, step, stream):
        return memory

    def recommend(self, memory, task, history, stream):
        return jnp.full(task.states, memory == 50, int)


def test_a_users_planner_is_not_updated_while_it_waits_for_other_runs():
    assert play(mdp.river_swim(3), Counter(), 50)["policy"][:, :, 1].all()


def test_the_empirical_model_answers_rewards_far_from_zero():
    transitions, rewards = random_arrays(5, 4, 2, 4)
    problem = mdp.tabular(transitions, rewards + 1e7, reward_noise="exact")
    assert problem.solve().gaps.max(axis=1).min() > 0.02
    assert play(problem, mdp.q_learning(exploration_floor=1, answer="empirical_model"), 20_000)[
        "optimal"
    ].all()


def test_a_nan_influence_is_a_fault():
    with pytest.raises(ValueError, match="a score was NaN"):
        play(mdp.river_swim(3), mdp.varde(decision=lambda q: jnp.sqrt(-q).sum()), 50)


@pytest.mark.full
def test_memory_does_not_grow_with_the_budget():
    def needed(budget):
        run = on_device(mdp.forked_river_swim(25).prepare(mdp.varde(), budget))
        arguments = (run, Stream.from_seed(0), run_indices(range(1000)))
        memory = (
            jax.jit(play_batch, static_argnames=("checkpoints", "names"))
            .trace(*arguments, checkpoints=(budget,), names=("proximity",))
            .lower()
            .compile()
            .memory_analysis()
        )
        return memory.temp_size_in_bytes + memory.output_size_in_bytes

    assert needed(300_000) == needed(3000) < 2e7
