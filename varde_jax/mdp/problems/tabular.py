"""An MDP from a user's own arrays."""

from typing import Any, Literal

import numpy as np

from varde_jax.core import checks
from varde_jax.core.checks import LARGEST_REWARD
from varde_jax.mdp.dynamics import ROW_TOLERANCE
from varde_jax.mdp.problems.mdp import MDP, from_outcomes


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
