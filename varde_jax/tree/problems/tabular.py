"""Environments whose whole model is known, as tables, so that dynamic programming can evaluate a search."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from varde_jax.core import checks, outcomes, precision, table
from varde_jax.core.pytree import added, static
from varde_jax.core.random import Stream
from varde_jax.core.types import Numbers, Real
from varde_jax.tree.environment import Environment, Transition, check_horizon, check_index
from varde_jax.tree.evaluation import Exact
from varde_jax.tree.run import TreeRun, make_run

MOST_ENTRIES = 5 * 10**7
"""The most entries of a model's tables: states × actions × outcomes, and states × horizon."""


class Solution(NamedTuple):
    """What dynamic programming gives, in float64. In a game, all of it is for the player who moves at the start.

    Attributes:
        optimal_value: V* of the start state.
        root_values: Q* of each action there, and −∞ for an illegal one.
        uniform_value: The value there of playing uniformly among the legal actions, in a game against minimax.
        uniform_values: [horizon + 1, states], the same from each depth and state.
    """

    optimal_value: Real
    root_values: Numbers
    uniform_value: Real
    uniform_values: Numbers


class Noise(NamedTuple):
    """Each [states, actions, outcomes]. `others` is the standard deviation of the expected reward, given the
    noise of the outcome that happened."""

    stds: Numbers
    others: Numbers


class Tabular(Environment):
    """A state is an integer. The tables are [states, actions, outcomes], unless their line says otherwise.

    Attributes:
        allowed: [states, actions], the legal actions. A state without any is terminal.
        successors: The next state. Those of one action that have a positive probability are distinct.
        probabilities: Each outcome's probability.
        cumulative: Their running sums.
        rewards: Each outcome's mean reward.
        expected_rewards: [states, actions], their mean over outcomes.
        reward_noise: The Gaussian noise of the rewards, if there is any.
        open_ended: Whether a state at the horizon still counts as having its actions, for DENTS's entropy.
        signs: [states], in a game: 1 where player 0 moves, and −1 where player 1 does.
        _fine: In a search that has tiny chances, `cumulative` as `precision.split` gives it.
    """

    allowed: Numbers
    successors: Numbers
    probabilities: Numbers
    cumulative: Numbers
    rewards: Numbers
    expected_rewards: Numbers
    reward_noise: Noise | None
    open_ended: bool = static()
    signs: Numbers | None = added(default=None, kw_only=True)
    _fine: tuple[Numbers, ...] | None = added(default=None, kw_only=True)

    @property
    def states(self) -> int:
        return len(self.allowed)

    @property
    def is_game(self) -> bool:
        return self.signs is not None

    def sign(self, state: Array) -> Array | None:
        return None if self.signs is None else table.read(jnp.asarray(self.signs, float), state)

    def label_of(self, state: Array) -> Array:
        return state[None]

    def legal(self, state: Array) -> Array:
        return table.read(jnp.asarray(self.allowed), state)

    def _as_drawn(self) -> Self:
        if checks.is_traced(self.probabilities) or not precision.too_fine(
            np.minimum(self.probabilities, 0.5)
        ):
            return self
        return self.replace(_fine=precision.split(self.cumulative))

    def noise(self, draw: Callable[[int], Stream]) -> tuple[Any, ...]:
        bits = draw(0)
        halves = [bits] if self._fine is None else [bits, Stream(bits.low, bits.high)]
        draws = tuple(half.uniform() for half in halves)
        return (draws,) if self.reward_noise is None else (draws, draw(1).normal(), draw(2).normal())

    def sample(self, state: Array, action: Array, noise: tuple[Any, ...]) -> Transition:
        pair = state * self.actions + action
        outcome = outcomes.outcome(self._fine or (self.cumulative,), pair, noise[0])
        place = pair * self.outcomes + outcome
        successor = table.read(jnp.ravel(self.successors), place)
        reward = table.read(jnp.ravel(self.rewards), place)
        expected = table.read(jnp.ravel(self.expected_rewards), pair)
        if self.reward_noise is not None:
            std, others = (table.read(jnp.ravel(each), place) for each in self.reward_noise)
            reward += std * noise[1]
            expected += table.read(jnp.ravel(self.probabilities), place) * std * noise[1] + others * noise[2]
        return Transition(successor, reward, expected, self.legal(successor), outcome)

    def open_actions(self, legal: Array) -> Array:
        return legal.sum(dtype=jnp.int32) if self.open_ended else jnp.int32(0)

    def check_state(self, state: ArrayLike) -> Array:
        return check_index("state", state, self.states - 1)

    def nearest_state(self, state: Array) -> tuple[Array, Array]:
        nearest = jnp.clip(state, 0, self.states - 1)
        return nearest, nearest == state

    def solve(self) -> Solution:
        """Find the optimal and the uniform policy's values by backward induction. In a game, that is expectiminimax.

        >>> from varde_jax import tree
        >>> round(float(tree.taxi().solve().optimal_value), 6)
        14.369645
        """
        return self._induct()[0]

    def _induct(self) -> tuple[Solution, Numbers | None]:
        """The solution, and in a game the opponent's minimax moves at each depth."""
        xp = checks.numerics(self)
        choices, rewards = self.allowed.sum(axis=1), self._own_rewards()
        sides: Any = 1 if self.signs is None else self.signs * self.signs[self.start]

        def action_values(values: Numbers, depth: int, rewards: Numbers = rewards) -> Numbers:
            future = (self.probabilities * values[self.successors]).sum(axis=2)
            return self.discount**depth * rewards + future

        # Actions tie within the rounding of the terms that their values sum, which may cancel, as in a fair bet.
        reward_sizes = xp.abs(self.probabilities * self.rewards).sum(axis=2)
        optimal = size = xp.zeros(len(self.allowed))
        uniform, replies = [optimal], []
        for depth in reversed(range(self.horizon)):
            q = xp.where(self.allowed, (sides * action_values(optimal, depth).T).T, -np.inf)
            top, q_size = q.max(axis=1), action_values(size, depth, reward_sizes)
            size = xp.where(self.allowed & (top[:, None] == q), q_size, 0).max(axis=1)
            rounding = max(1e-9, 8 * xp.finfo(q.dtype).eps) * (q_size + size[:, None])
            is_best = self.allowed & (q + rounding >= top[:, None])
            later, optimal = optimal, xp.where(choices > 0, sides * top, 0)
            played = self.allowed
            if self.is_game:
                replies.append(is_best & (sides[:, None] < 0))
                played = xp.where(sides[:, None] < 0, is_best, played)
            summed = (played * action_values(uniform[-1], depth)).sum(axis=1)
            uniform.append(summed / xp.maximum(played.sum(axis=1), 1))
            if (
                xp is np
                and self.discount == 1
                and np.array_equal([optimal, uniform[-1]], [later, uniform[-2]])
            ):
                uniform += uniform[-1:] * depth  # every episode has ended, so more steps change nothing
                replies += replies[-1:] * depth
                break
        root_values = xp.where(is_best[self.start], top[self.start], q[self.start])
        solution = Solution(
            optimal[self.start], root_values, uniform[-1][self.start], xp.stack(uniform[::-1])
        )
        return solution, xp.stack(replies[::-1]) if replies else None

    def _own_rewards(self) -> Numbers:
        """The expected rewards of the player who moves at the start."""
        return self.expected_rewards if self.signs is None else self.signs[self.start] * self.expected_rewards

    def prepare(self, method: object, budget: int) -> TreeRun:
        solution, replies = self._induct()
        worst = -self.replace(expected_rewards=-self._own_rewards(), signs=None).solve().optimal_value
        evaluation = Exact(solution.uniform_values, worst, replies)
        run = make_run(self._as_drawn(), method, budget, evaluation, solution.root_values)
        if not checks.is_traced(self) and solution.optimal_value == solution.uniform_value == 0:
            warnings.warn(
                f"every policy is worth 0 within the horizon of {self.horizon}, so every method will score no "
                "regret: is the horizon long enough to reach a reward?",
                stacklevel=2,
            )
        return run


def tabular(
    transitions: ArrayLike,
    rewards: ArrayLike,
    *,
    horizon: int,
    start: int = 0,
    discount: float = 1.0,
    reward_stds: ArrayLike | None = None,
    player: ArrayLike | None = None,
) -> Tabular:
    """Your own environment, from its tables. All five metrics are then exact.

    Args:
        transitions: [states, actions, states], the probability of each next state. A row of zeros makes the
            action illegal in that state, and a state with no legal action is terminal.
        rewards: The mean rewards, [states, actions] or [states, actions, states]. Those of illegal actions
            are ignored, and may be NaN.
        horizon: The most steps of an episode, at most 10,000.
        start: The state at the root.
        discount: The reward of step t, counted from 0, is multiplied by discountᵗ.
        reward_stds: The standard deviations of Gaussian noise on the rewards: one number, or in either of
            their shapes. Without it, rewards are exact.
        player: [states], for a zero-sum game: who moves in each, 0 or 1. The rewards are then player 0's.

    Returns:
        A problem for `simulate` or `plan`, whose `solve()` gives its exact values.

    >>> coin = tabular([[[0, 0.5, 0.5]], [[0, 0, 0]], [[0, 0, 0]]], [[[0, 0, 1]]] * 3, horizon=1)
    >>> float(coin.solve().optimal_value)
    0.5
    >>> one_move = [[[0, 1], [0, 1]], [[0, 0], [0, 0]]]  # player 1 chooses between paying 3 and paying 5
    >>> tabular(one_move, [[3, 5], [0, 0]], horizon=1, player=[1, 0]).solve().root_values.tolist()
    [-3.0, -5.0]
    """
    if checks.is_traced(transitions):
        raise ValueError("transitions must not be traced: their zeros decide the shapes of the tables")
    transitions = checks.array("transitions", transitions, ndim=3, low=0, high=1)
    states, actions, ends = transitions.shape
    if states != ends or not transitions.size:
        raise ValueError(f"transitions must have shape [states, actions, states], got {transitions.shape}")
    sums = transitions.sum(axis=2)
    allowed = sums > 0
    checks.refuse(
        "transitions", sums, allowed & (np.abs(sums - 1) > 1e-5), "must sum to 1, or to 0 if illegal"
    )
    outcomes = max(int((transitions > 0).sum(axis=2).max()), 1)
    successors = np.argsort(transitions == 0, axis=2, kind="stable")[..., :outcomes]
    entries = np.arange(states)[:, None, None], np.arange(actions)[:, None], successors

    def per_outcome(name: str, given: ArrayLike, **bounds: Any) -> Numbers:
        legal_only = given if checks.is_traced(given) else _without_illegal(given, allowed)
        values = checks.array(name, legal_only, ndim=None, **bounds)
        if values.shape not in (allowed.shape, transitions.shape):
            raise ValueError(
                f"{name} must have shape {allowed.shape} or {transitions.shape}, got {values.shape}"
            )
        return values[..., None] if values.ndim == 2 else values[entries]

    if np.isscalar(reward_stds):
        reward_stds = np.full(allowed.shape, reward_stds)
    return from_outcomes(
        allowed,
        successors,
        transitions[entries] / np.where(allowed, sums, 1)[..., None],
        per_outcome("rewards", rewards),
        stds=None if reward_stds is None else per_outcome("reward_stds", reward_stds, low=0),
        start=checks.integer("start", start, low=0, high=states - 1),
        horizon=check_horizon(horizon),
        discount=checks.probability("discount", discount),
        player=player,
    )


def from_outcomes(
    allowed: np.ndarray,
    successors: np.ndarray,
    probabilities: Numbers,
    rewards: Numbers,
    *,
    start: int,
    horizon: int,
    stds: Numbers | float | None = None,
    discount: Real = 1.0,
    open_ended: bool = False,
    player: ArrayLike | None = None,
) -> Tabular:
    """The environment of these tables. Those of numbers broadcast against `successors`, and may be traced."""
    states, actions, outcomes = successors.shape
    check_size(states, actions * outcomes, horizon if player is None else horizon * -(-actions // 8))
    zeros = np.zeros(successors.shape)
    probabilities, rewards = probabilities + zeros, rewards + zeros
    noise = None
    if stds is not None:
        variances = (probabilities * stds) ** 2
        noise = Noise(stds + zeros, abs(variances.sum(axis=2, keepdims=True) - variances) ** 0.5)
    return Tabular(
        start=np.int32(start),
        discount=discount,
        horizon=horizon,
        actions=actions,
        outcomes=outcomes,
        allowed=allowed,
        successors=successors.astype(np.int32),
        probabilities=probabilities,
        cumulative=probabilities.cumsum(axis=2),
        rewards=rewards,
        expected_rewards=(probabilities * rewards).sum(axis=2),
        reward_noise=noise,
        open_ended=open_ended,
        signs=None if player is None else _signs(player, states),
    )


def _signs(player: ArrayLike, states: int) -> Numbers:
    if callable(player) or checks.is_traced(player) or np.shape(player) != (states,):
        raise ValueError(f"player must be a list with a 0 or a 1 for each of the {states} states")
    players = checks.array("player", player, ndim=1)
    checks.refuse("player", players, (players != 0) & (players != 1), "must be 0 or 1")
    return 1 - 2 * players


def merge_equal(successors: np.ndarray, probabilities: Numbers) -> Numbers:
    """Give the probability of all slips that land in one state to the first of them: they are one child."""
    first = (successors[..., None] == successors[..., None, :]).argmax(axis=-1)
    return (probabilities[..., None] * (first[..., None] == np.arange(successors.shape[-1]))).sum(axis=-2)


def check_size(states: int, branches: int, horizon: int) -> None:
    """Refuse a model too large to tabulate. `branches` is actions × outcomes."""
    if states * max(branches, horizon) > MOST_ENTRIES:
        count = f"{states:,}" if states < 10**15 else "over 1e15"
        raise ValueError(
            f"the model has {count} states, and its tables may have at most {MOST_ENTRIES:,} entries (states "
            "× actions × outcomes, and states × horizon): lower its size or horizon, or use tree.custom"
        )


def _without_illegal(values: ArrayLike, allowed: np.ndarray) -> ArrayLike:
    """`values` with zeros for the illegal actions. One that is not of their shape is left to its check."""
    try:
        values = np.array(values)
        values[~allowed] = 0
    except (ValueError, IndexError):
        pass
    return values
