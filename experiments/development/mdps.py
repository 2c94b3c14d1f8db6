"""A generated family of MDPs. A problem is a function of its index alone."""

import numpy as np

from varde_jax.mdp.problems.mdp import MDP, from_outcomes

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Successors and their chances, [S, A, K], and mean rewards, [S, A]."""


def mixed(index: int) -> MDP:
    """A web, a chain, a grid or two rooms, in turn, of 8 to 30 states, with a discount from 0.5 to 0.998.

    Rewards are Bernoulli, exact or unevenly Gaussian. Some problems have states that cannot be reached.
    """
    random = np.random.default_rng([1, index])
    successors, chances, rewards = (_web, _chain, _grid, _rooms)[index % 4](
        random, int(random.integers(8, 26))
    )
    if random.random() < 0.3:
        successors, chances, rewards = (np.concatenate([x, x[:5]]) for x in (successors, chances, rewards))
    noise = str(random.choice(["bernoulli", "bernoulli", "gaussian", "exact"]))
    stds = random.lognormal(-1.2, 0.8, rewards.shape) if noise == "gaussian" else None
    discount = random.choice([0.5, 0.9, 0.95, 0.99, 0.99, 0.998])
    return from_outcomes(successors, chances, rewards, noise, stds, discount=discount, scored="reachable")


def _web(random: np.random.Generator, states: int) -> Arrays:
    """Moves go anywhere. Rewards are sparse or dense."""
    shape = states, random.integers(2, 7), random.integers(2, 6)
    rewards = random.random(shape[:2]) * (random.random(shape[:2]) < random.choice([0.1, 0.3, 1]))
    rewards[0, 0] = 0.5
    return random.integers(states, size=shape), random.dirichlet(np.ones(shape[2]), shape[:2]), rewards


def _chain(random: np.random.Generator, states: int) -> Arrays:
    """In each state one action tends to advance. The far end pays most."""
    actions = random.integers(2, 5)
    neighbours = np.clip(np.arange(states)[:, None, None] + [-1, 0, 1], 0, states - 1)
    chances = random.dirichlet([4, 2, 1], (states, actions))
    chances[np.arange(states), random.integers(actions, size=states)] = random.dirichlet([2, 5, 6], states)
    rewards = 0.3 * random.random((states, actions)) * (random.random((states, actions)) < 0.2)
    rewards[-1, 0] = 0.9
    return np.repeat(neighbours, actions, axis=1), chances, rewards


def _grid(random: np.random.Generator, states: int) -> Arrays:
    """Slippery moves among pits, which pay least. The far corner pays most, and leads to the start."""
    width = int(np.sqrt(states))
    cells = np.stack(np.divmod(np.arange(states // width * width), width), axis=1)
    moved = np.clip(cells[:, None] + [[0, 1], [1, 0], [0, -1], [-1, 0]], 0, cells[-1]) @ [width, 1]
    moved[-1] = 0
    successors = moved[:, (np.arange(4)[:, None] + [0, 1, 3]) % 4]
    slip = random.choice([0.02, 0.1, 0.3])
    rewards = np.where(random.random((len(cells), 1)) < 0.2, 0, 0.3) + 0.05 * random.random((len(cells), 4))
    rewards[-1] = 0.95
    return successors, np.broadcast_to([1 - 2 * slip, slip, slip], successors.shape), rewards


def _rooms(random: np.random.Generator, states: int) -> Arrays:
    """Two webs, joined by a few unlikely transitions. The second pays more."""
    half = states // 2
    shape = 2 * half, 3, 4
    second = (np.arange(2 * half) >= half)[:, None]
    successors = random.integers(half, size=shape) + half * second[:, :, None]
    successors[:, 0, 0] = (np.arange(2 * half) + 1) % half + half * second[:, 0]
    successors[:, :, -1] = (successors[:, :, -1] + half) % (2 * half)
    chances = random.dirichlet(np.ones(4), shape[:2])
    doors = random.random(shape[:2]) < 0.1
    doors[[half - 1, -1], 1] = True
    chances[:, :, -1] = doors * random.uniform(0.02, 0.1, shape[:2])
    return successors, chances, random.random(shape[:2]) * np.where(second, 1, 0.7)
