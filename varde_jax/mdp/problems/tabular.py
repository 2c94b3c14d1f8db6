"""Tabular MDPs with a discount."""

import warnings
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.sparse.csgraph import breadth_first_order

from varde_jax.core import checks, table
from varde_jax.core.checks import LARGEST_REWARD
from varde_jax.core.protocol import Problem
from varde_jax.core.pytree import static
from varde_jax.core.random import Stream
from varde_jax.mdp import evaluation
from varde_jax.mdp.method import Method, Planner, Task
from varde_jax.mdp.run import AgentRun, PlannerRun
from varde_jax.mdp.solvers import solution
from varde_jax.mdp.solvers.policy_iteration import Layout, SparseModel, graph

MOST_STATES = 10**6
MOST_OUTCOMES = 2**28
"""Of all pairs together, each counted with as many as the pair that has most."""

MOST_PLANNED = 2**25
"""The entries of the dense model [S, A, S] that a planner builds."""

LARGEST_DISCOUNT = 1 - 1e-6
"""Values reach this over 1 − γ, and their squared deviations, summed, must fit float32."""

ROW_TOLERANCE = 1e-5

_FEW = 8


class MDP(Problem):
    """S states and A actions. Each pair has at most K outcomes, so few successors take little time and room.

    Attributes:
        layout: The next state of each outcome, as `layout.successors`, [S, A, K].
        probabilities: The chance of each outcome, [S, A, K].
        cumulative: Their running sums, [S, A, K].
        rewards: The mean rewards, [S, A].
        reward_noise: `"bernoulli"`, `"gaussian"`, `"exact"`, or `"outcome"` where each outcome has its
            reward.
        noise_table: The Gaussian standard deviations [S, A], the outcomes' rewards [S, A, K], or None.
        discount: γ.
        start: The first state of every run.
        scored: The states over which a policy is judged, [S].
    """

    layout: Layout
    probabilities: Any
    cumulative: Any
    rewards: Any
    reward_noise: str = static()
    noise_table: Any
    discount: Any
    start: Any
    scored: Any

    @property
    def states(self) -> int:
        return self.rewards.shape[0]

    @property
    def actions(self) -> int:
        return self.rewards.shape[1]

    @property
    def transitions(self) -> np.ndarray:
        """The dense kernel, [S, A, S]."""
        kernel = np.zeros((self.states, self.actions, self.states))
        state, action, _ = np.indices(self.probabilities.shape, sparse=True)
        np.add.at(kernel, (state, action, self.layout.successors), self.probabilities)
        return kernel

    @property
    def _model(self) -> SparseModel:
        return SparseModel(self.rewards, 1 - self.discount, self.probabilities, self.layout)

    def solve(self) -> solution.Solution:
        """The optimal values, an optimal policy and every action's gap, in float64."""
        return solution.solve(self._model)

    def values(self, policy: Any) -> np.ndarray:
        """The exact value of each state under `policy`.

        Args:
            policy: An action for each state, [S], or each action's chance, [..., S, A]. The second is the
                form of the recorded metric `policy`, and gives values [..., S].
        """
        policy, shape = checks.array("policy", policy, ndim=None, low=0), self.rewards.shape
        if policy.shape == shape[:1]:
            checks.refuse("policy", policy, policy % 1 != 0, "must be a whole number")
            checks.refuse("policy", policy, policy >= self.actions, f"must be at most {self.actions - 1}")
            policy = policy[:, None] == np.arange(self.actions)
        if policy.shape[-2:] != shape:
            raise ValueError(
                f"policy must give an action for each of {self.states:,} states, or end in axes "
                f"[states, actions] = {shape}, got shape {policy.shape}"
            )
        sums = policy.sum(axis=-1)
        checks.refuse("policy", sums, np.abs(sums - 1) > ROW_TOLERANCE, "must sum to 1 over the actions")
        tables = (policy / sums[..., None]).reshape(-1, *shape)
        return np.reshape([solution.policy_values(self._model, each) for each in tables], sums.shape)

    def sample(self, pair: Array, noise: Stream) -> tuple[Array, Array, Array]:
        """The reward, next state and outcome of one step. The two halves of `noise` are independent draws."""
        width = self.cumulative.shape[2]
        outcome = self._outcome(pair, noise.uniform())
        reward, other = table.read(self.rewards.ravel(), pair), Stream(noise.low, noise.high)
        if self.reward_noise == "bernoulli":
            reward = (other.uniform() < reward).astype(float)
        elif self.reward_noise == "gaussian":
            reward += table.read(self.noise_table.ravel(), pair) * other.normal()
        elif self.reward_noise == "outcome":
            reward = table.read(self.noise_table.ravel(), pair * width + outcome)
        return reward, table.read(self.layout.successors.ravel(), pair * width + outcome), outcome

    def _outcome(self, pair: Array, draw: Array) -> Array:
        """The first whose cumulative probability passes `draw`: by counting if there are few, and else by bisection."""
        left = self.cumulative.shape[2]
        if left <= _FEW:
            return jnp.sum(table.read(self.cumulative.reshape(-1, left), pair)[:-1] <= draw, dtype=jnp.int32)
        first = index = pair * left
        while left > 1:
            half = left // 2
            passed = table.read(self.cumulative.ravel(), index + (half - 1)) <= draw
            index, left = jnp.where(passed, index + half, index), left - half
        return index - first

    def prepare(self, method: Any, budget: int) -> AgentRun:
        if not isinstance(method, Method):
            raise ValueError(f"method must be an MDP agent, such as mdp.varde(), got {method!r}")
        if isinstance(method, Planner) and self.states**2 * self.actions > MOST_PLANNED:
            raise ValueError(
                f"{type(method).__name__} plans in a dense model, so states² × actions must be at most "
                f"{MOST_PLANNED:,}, got {self.states:,} states and {self.actions:,} actions"
            )
        checks.number(f"discount, for {type(method).__name__},", self.discount, low=method.least_discount)
        if not checks.is_traced((self.rewards, self.noise_table)):
            self._check_rewards(method)
        judge = evaluation.Judge.of(self)
        if not judge.has_proximity:
            warnings.warn(
                f"proximity is undefined, because the largest optimal value, {judge.best:.6g}, is not "
                'positive: use the metric "value_gap", "relative_gap" or "optimal"',
                stacklevel=4,
            )
        task = Task(1 - self.discount, self.rewards.max().clip(1), self.layout, budget)
        if isinstance(method, Planner):
            return PlannerRun(self, method, task, judge)
        return AgentRun(self, method, task, judge)

    def _check_rewards(self, agent: Method) -> None:
        if agent.accepts == "any":
            return
        others = "mdp.auto_varde(), mdp.varde() or mdp.q_learning()"
        advice = f"for {type(agent).__name__} (rescale them, or use {others})"
        rewards = self.rewards
        if agent.accepts == "unit_rewards":
            if self.reward_noise == "gaussian" and self.noise_table.any():
                raise ValueError(
                    f"{type(agent).__name__} has a Beta posterior, so every reward must be in [0, 1], and "
                    'Gaussian rewards are not: use reward_noise="bernoulli" or "exact", or another agent'
                )
            rewards = self.noise_table if self.reward_noise == "outcome" else rewards
        checks.refuse(
            "rewards", rewards, (rewards < 0) | (rewards > 1 + 1e-12), f"must be in [0, 1] {advice}"
        )


def tabular(
    transitions: Any,
    rewards: Any,
    *,
    discount: float = 0.99,
    start: int = 0,
    reward_noise: Literal["bernoulli", "gaussian", "exact"] | None = None,
    reward_stds: Any = None,
    scored: Literal["all", "reachable"] = "all",
) -> MDP:
    """An MDP from your own arrays. A run is never reset, so an absorbing state keeps it.

    Args:
        transitions: The chance of each next state, [states, actions, states]. Each row sums to 1, to within
            10⁻⁵, and is then rescaled. There are at least 2 actions.
        rewards: The mean reward of each pair, [states, actions].
        discount: γ in [0, 1 − 10⁻⁶].
        start: The first state of every run.
        reward_noise: `"bernoulli"` pays 1 or 0, `"gaussian"` adds normal noise, `"exact"` pays the mean. If
            unset it is Gaussian where `reward_stds` is given, and else Bernoulli.
        reward_stds: The standard deviation of Gaussian rewards: one number, or [states, actions].
        scored: The states over which a policy is judged: `"all"`, or those `"reachable"` from `start`.

    >>> stay_or_move = [[[1, 0], [0.5, 0.5]], [[0, 1], [1, 0]]]
    >>> problem = tabular(stay_or_move, [[0.1, 0], [1, 0]], discount=0.5)
    >>> problem.solve().values.round(3).tolist()
    [0.667, 2.0]
    """
    transitions = checks.array("transitions", transitions, ndim=3, low=0)
    rewards = checks.array("rewards", rewards, ndim=2, low=-LARGEST_REWARD, high=LARGEST_REWARD)
    _check_shapes(transitions.shape, rewards.shape)
    if reward_noise is None:
        reward_noise = "bernoulli" if reward_stds is None else "gaussian"
    noise = checks.choice("reward_noise", reward_noise, ("bernoulli", "gaussian", "exact"))
    if noise == "bernoulli" and not checks.is_traced(rewards):
        rule = 'must be in [0, 1] for Bernoulli rewards (else give reward_stds, or reward_noise="exact")'
        checks.refuse("rewards", rewards, (rewards < 0) | (rewards > 1), rule)
    if (noise == "gaussian") != (reward_stds is not None):
        raise ValueError('reward_stds must be given with reward_noise="gaussian", and only with it')
    if reward_stds is not None:
        reward_stds = checks.array("reward_stds", reward_stds, ndim=None, low=0, high=LARGEST_REWARD)
        if reward_stds.shape not in ((), rewards.shape):
            raise ValueError(
                f"reward_stds must be one number or have shape {rewards.shape}, got {reward_stds.shape}"
            )
        reward_stds = reward_stds + np.zeros(rewards.shape)
    if checks.is_traced(transitions):
        successors = np.broadcast_to(np.arange(len(rewards)), transitions.shape)
    else:
        _check_sums(transitions)
        width = np.count_nonzero(transitions, axis=2).max()
        successors = np.argsort(transitions == 0, axis=2, kind="stable")[:, :, :width]
        transitions = np.take_along_axis(transitions, successors, axis=2)
    return from_outcomes(
        successors, transitions, rewards, noise, reward_stds, discount=discount, start=start, scored=scored
    )


def from_outcomes(
    successors: np.ndarray,
    probabilities: Any,
    rewards: Any,
    reward_noise: str = "bernoulli",
    noise_table: Any = None,
    *,
    discount: Any,
    start: int = 0,
    scored: str = "all",
) -> MDP:
    """The MDP with these outcomes, [S, A, K]. Rows with fewer than K are padded with zero probabilities."""
    states = len(successors)
    if successors.size > MOST_OUTCOMES:
        raise ValueError(
            f"states × actions × successors must be at most {MOST_OUTCOMES:,}, got {successors.size:,}"
        )
    discount = checks.number("discount", discount, low=0)
    if not checks.is_traced(discount) and discount > LARGEST_DISCOUNT:
        raise ValueError(f"discount must be below 1, and at most {LARGEST_DISCOUNT}, got {discount}")
    start = checks.integer("start", start, low=0, high=states - 1)
    probabilities = probabilities / probabilities.sum(axis=2, keepdims=True)
    cumulative = probabilities.cumsum(axis=2)
    if not checks.is_traced(probabilities):  # padding stays put, so that it is no edge between states
        successors = np.where(probabilities > 0, successors, np.arange(states)[:, None, None])
    judged = np.ones(states, bool)
    if checks.choice("scored", scored, ("all", "reachable")) == "reachable":
        if checks.is_traced(probabilities):
            raise ValueError('scored="reachable" needs transitions that are not traced')
        reached = breadth_first_order(graph(successors, np.ones(successors.shape)), start)[0]
        judged = np.isin(np.arange(states), reached)
    # Dividing by the last sum makes it exactly 1, so that no draw can fall on the padding.
    cumulative = cumulative / cumulative[:, :, -1:]
    layout = Layout.of(successors)
    return MDP(layout, probabilities, cumulative, rewards, reward_noise, noise_table, discount, start, judged)


def _check_shapes(transitions: tuple[int, ...], rewards: tuple[int, ...]) -> None:
    states, actions, successors = transitions
    if states != successors:
        hint = ""
        if actions == successors:
            hint = "; if it is [actions, states, next states], pass transitions.transpose(1, 0, 2)"
        elif states == actions:
            hint = "; if it is [states, next states, actions], pass transitions.transpose(0, 2, 1)"
        raise ValueError(
            f"transitions must have axes [states, actions, next states], got shape {transitions}{hint}"
        )
    if states < 1 or actions < 2:
        raise ValueError(f"transitions must have at least 1 state and 2 actions, got shape {transitions}")
    if rewards != (states, actions):
        hint = "; if it is [actions, states], pass rewards.T" if rewards == (actions, states) else ""
        raise ValueError(
            f"rewards must have axes [states, actions] = {(states, actions)}, got shape {rewards}{hint}"
        )


def _check_sums(transitions: np.ndarray) -> None:
    sums = transitions.sum(axis=2)
    wrong = np.argwhere(np.abs(sums - 1) > ROW_TOLERANCE)
    if len(wrong):
        state, action = wrong[0]
        hint = ""
        for axis in (0, 1):
            if np.allclose(transitions.sum(axis=axis), 1):
                hint = f"; axis {axis} sums to 1, but the axes must be [states, actions, next states]"
        raise ValueError(
            f"transitions from state {state} under action {action} must sum to 1, "
            f"got {sums[state, action]:.10g}{hint}"
        )
