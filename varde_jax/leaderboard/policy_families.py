"""Generated MDPs. A problem is a function of its index alone.

They played no part in choosing the setting of `mdp.auto_varde`.
"""

import numpy as np

from varde_jax.mdp.problems.mdp import MDP, from_outcomes


def sparse_web(index: int) -> MDP:
    """30 states and 4 actions. A pair leads to 4 states anywhere, and 15% of pairs pay Bernoulli rewards."""
    random = np.random.default_rng([2, index])
    successors = random.random((30, 4, 30)).argsort(axis=2)[:, :, :4]
    return _sparsely_paid(random, successors)


def sparse_chain(index: int) -> MDP:
    """The same with 3 actions, and 3 successors that are at most two places away along a line."""
    random = np.random.default_rng([3, index])
    moves = random.random((30, 3, 5)).argsort(axis=2)[:, :, :3] - 2
    return _sparsely_paid(random, np.clip(np.arange(30)[:, None, None] + moves, 0, 29))


def awkward(index: int) -> MDP:
    """24 states and 3 actions, with rewards of both signs at a scale from 10⁻⁴ to 10⁴, and a discount in turn.

    Even ones have uneven Gaussian noise, and odd ones none. Four states cannot be reached. A fifth absorbs: in
    every third problem, one pair in ten has a chance of 10⁻³ to fall into it, and so end all learning.
    """
    random = np.random.default_rng([4, index])
    shape, unit = (24, 3, 4), 10 ** random.uniform(-4, 4)
    successors, chances = random.integers(19, size=shape), random.dirichlet(np.ones(4), shape[:2])
    rewards = random.normal(0, 1, shape[:2])
    if index % 3 == 2:
        falls = random.random(shape[:2]) < 0.1
        successors[falls, 0], chances[falls] = 19, (0.001, 0.333, 0.333, 0.333)
        successors[19], rewards[19] = 19, 0
    stds = unit * random.lognormal(0, 0.7, shape[:2]) * (1 - index % 2)
    discount = (0.3, 0.8, 0.95, 0.99, 0.999)[index % 5]
    return _of_one_shape(
        from_outcomes(
            successors, chances, unit * rewards, "gaussian", stds, discount=discount, scored="reachable"
        )
    )


def _sparsely_paid(random: np.random.Generator, successors: np.ndarray) -> MDP:
    pairs = successors.shape[:2]
    chances = random.dirichlet(np.ones(successors.shape[2]), pairs)
    rewards = random.random(pairs) * (random.random(pairs) < 0.15)
    return _of_one_shape(from_outcomes(successors, chances, rewards, discount=0.99))


def _of_one_shape(problem: MDP) -> MDP:
    """The problem with the widest band, so that its whole family shares one compilation."""
    return problem.replace(layout=problem.layout.replace(band=problem.states))
