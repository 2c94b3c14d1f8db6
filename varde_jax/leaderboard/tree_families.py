"""Generated search problems. A problem is a function of its index alone.

They played no part in choosing the setting of `tree.auto_varde`.
"""

import contextlib

import numpy as np

from varde_jax import tree
from varde_jax.tree.problems.tabular import Tabular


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
