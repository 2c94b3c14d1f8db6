"""Three generated families of search problems. A problem is a function of its index alone."""

import numpy as np

from varde_jax import tree
from varde_jax.tree.problems.tabular import Tabular, from_outcomes

_SIZES = [(30, 3, 3, 8), (100, 4, 2, 16), (60, 6, 3, 24), (1000, 3, 3, 5), (150, 4, 8, 6)]
"""The states, actions, outcomes and horizon of the rings, in turn."""


def ring(index: int) -> Tabular:
    """A random model on a ring of states, whose moves are short or go anywhere.

    Its rewards are dense, or sparse prizes, or costs until an exit, or dense with rare disasters. They have
    no noise, even noise or uneven noise. Its transitions run from certain to diffuse.
    """
    random = np.random.default_rng([1, index])
    kind, size = divmod(index % (4 * len(_SIZES)), len(_SIZES))
    states, actions, outcomes, horizon = _SIZES[size]
    shape, pairs = (states, actions, outcomes), (states, actions, 1)
    reach = states // 3 if states > 100 else random.choice([2, 4, states // 3])
    moves = random.random((states, actions, 2 * reach + 1)).argsort(axis=2)[..., :outcomes] - reach
    successors = (np.arange(states)[:, None, None] + moves) % states
    slip, slips = random.choice([0, 0.1, 0.3, 0.8]), random.dirichlet([1] * outcomes, shape[:2])
    probabilities = (1 - slip) * (np.arange(outcomes) == 0) + slip * slips

    def places(share: float) -> np.ndarray:
        chosen = random.choice(np.arange(3, states - 2), max(int(share * states), 2))
        return np.isin(np.arange(states), chosen)

    ends = np.zeros(states, bool)
    if kind == 1:
        prizes = places(0.05)
        ends = prizes | places(0.1)
        rewards = (prizes * random.lognormal(1, 1, states))[successors]
    elif kind == 2:
        ends = places(0.04)
        rewards = -random.exponential(1, pairs)
    else:
        rewards = random.normal(random.normal(), 1, pairs) - 50 * (kind == 3) * (random.random(pairs) < 0.1)
    noise = [0, 0, 1, random.lognormal(-0.5, 1, pairs)][random.integers(4)]
    stds = noise * (rewards != 0) + np.zeros(shape)
    allowed = np.repeat(~ends[:, None], actions, axis=1)
    return from_outcomes(allowed, successors, probabilities, rewards, stds=stds, start=0, horizon=horizon)


def needle(index: int) -> Tabular:
    """A tree that hides one large, noisy prize between poor leaves, and has sure prizes as decoys."""
    random = np.random.default_rng([4, index])
    branching, horizon = [(2, 7), (4, 4), (6, 3), (3, 4)][index % 4]
    needle, *decoys = random.permutation(branching ** (horizon - 1))[:4] * branching
    prize = random.uniform(2, 5)
    leaves = {decoy + leaf: (prize, random.random()) for decoy in decoys for leaf in range(branching)}
    leaves |= {needle + leaf: (-random.exponential(), 1) for leaf in range(branching)}
    leaves[needle] = prize * random.uniform(2.5, 5), prize * random.uniform(0, 4)
    noise, default = random.uniform(0, 0.25), (0, random.uniform(0, 2))
    return tree.synthetic_tree(branching, horizon, action_noise=noise, leaves=leaves, default_leaf=default)


def bet(index: int) -> Tabular:
    """One to four rounds of choosing between a sure pay and lotteries that seldom win, or seldom lose."""
    random = np.random.default_rng([5, index])
    rounds, actions = 1 + index % 4, 2 + index // 4 % 2
    pairs = rounds, actions, 1
    chance, gap = 10 ** random.uniform(-1.3, -0.3, pairs), random.uniform(0.3, 1, pairs)
    direction = random.choice([1, 1, -1], pairs) * (np.arange(actions) > 0)[:, None]
    probabilities = np.concatenate([chance, 1 - chance], axis=2)
    rewards = direction * ((1 + gap) / chance * np.array([1, 0]) - 1)
    stage = np.arange(2 * rounds + 2) // 2  # a state is a round, and how the last one went
    successors = 2 * np.minimum(stage + 1, rounds)[:, None, None] + np.zeros((actions, 1), int) + np.arange(2)
    allowed, stage = np.repeat(stage[:, None] < rounds, actions, axis=1), stage % rounds
    return from_outcomes(allowed, successors, probabilities[stage], rewards[stage], start=0, horizon=rounds)
