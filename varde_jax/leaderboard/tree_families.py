"""Generated search problems. A problem is a function of its index alone.

The rule of `tree.auto_varde` was fixed before anything was run on a terrain, on a machine, or on a lake or a tree
from index 100 on.
"""

import contextlib

import numpy as np

from varde_jax import tree
from varde_jax.tree.problems.tabular import Tabular, from_outcomes, merge_equal


def random_tree(index: int) -> Tabular:
    """A synthetic tree of 256 random leaves. Odd ones have no reward noise."""
    random = np.random.default_rng([2, index])
    steps = [np.repeat(random.normal(size=4**level), 4 ** (4 - level)) for level in range(1, 5)]
    means = np.sum(steps, axis=0) + random.normal(0, 10)
    stds = random.lognormal(0.5, 0.7, 256) * (1 - index % 2)
    leaves = {leaf: (means[leaf], stds[leaf]) for leaf in range(256)}
    return tree.synthetic_tree(4, 4, action_noise=random.uniform(0.1, 0.5), leaves=leaves)


def random_lake(index: int) -> Tabular:
    """A 6 × 6 frozen lake with random holes and slipperiness, whose goal can be reached."""
    random = np.random.default_rng([3, index])
    while True:
        cells = np.where(random.random((6, 6)) < 0.2, "H", "F")
        cells[0, 0], cells[-1, -1] = "S", "G"
        grid = ["".join(row) for row in cells]
        with contextlib.suppress(ValueError):
            return tree.frozen_lake(grid, horizon=16, success_probability=random.uniform(0.75, 1))


def random_terrain(index: int) -> Tabular:
    """Cross a slippery 8 × 8 grid in at most 32 steps. Each cell has its own cost, and odd members add noise."""
    random = np.random.default_rng([6, index])
    size, cells = 8, np.arange(64)
    headings = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
    taken = np.stack([np.roll(headings, turn, axis=0) for turn in (0, -1, 1)], axis=1)  # as meant, or aside
    places = np.clip(np.stack(np.divmod(cells, size), axis=1)[:, None, None] + taken, 0, size - 1)
    successors = size * places[..., 0] + places[..., 1]
    slip, costs = random.uniform(0.05, 0.3), random.lognormal(0, random.uniform(0.3, 1), len(cells))
    return from_outcomes(
        np.repeat(cells[:, None] < cells[-1], 4, axis=1),
        successors,
        merge_equal(successors, np.array([1 - slip, slip / 2, slip / 2])),
        -costs[successors],
        stds=costs[successors] * random.uniform(0.2, 0.6) * (index % 2),
        start=0,
        horizon=32,
    )


def random_machine(index: int) -> Tabular:
    """For 30 days, run a machine gently or hard, service it or replace it. Its noisy output falls as it wears."""
    random = np.random.default_rng([7, index])
    wear = np.arange(12)[:, None]
    repaired = np.hstack([wear, wear, np.maximum(wear - random.integers(2, 6), 0), 0 * wear])
    successors = np.minimum(repaired[..., None] + np.arange(3), wear.max())
    gentle, hard = random.dirichlet([12, 5, 1]), random.dirichlet([3, 8, 7])
    output = 1 - (wear / wear.max()) ** random.uniform(1, 3)
    pace = np.array([1, random.uniform(1.3, 2), 0.5, 0])
    costs = np.array([0, 0, random.uniform(0.3, 1.5), random.uniform(1.5, 4)])
    return from_outcomes(
        np.ones(repaired.shape, bool),
        successors,
        merge_equal(successors, np.stack([gentle, hard, gentle, [1, 0, 0]])),
        (output * pace - costs)[..., None],
        stds=random.uniform(0.1, 0.6) * pace[:, None],
        start=0,
        horizon=30,
    )
