"""Mean ranks of methods over problems. Rank 1 is the best, and ties share their ranks."""

import numpy as np
from numpy.typing import ArrayLike

from varde_jax.core.protocol import Metric
from varde_jax.stats.estimate import Estimate, from_moments


def ranks_of(means: ArrayLike, goal: int) -> np.ndarray:
    """The rank of each mean among those of the last axis. `goal` is 1 if higher is better, and −1 if lower is."""
    from scipy.stats import rankdata  # here, since it is slow to import

    return rankdata(-goal * np.asarray(means), axis=-1)


def over_problems(ranks: np.ndarray) -> list[Estimate]:
    """Each method's mean of `ranks`, [problems, methods].

    The interval takes the problems for independent draws from a family, and is for the mean rank in that family.
    """
    problems, methods = ranks.shape
    scale = Metric(1.0, float(methods))
    return [from_moments(own.mean(), problems * own.var(), problems, scale) for own in ranks.T]


def possible_ranks(worse: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best and the worst rank that each method may have, if `worse[..., i, j]` says that i is worse than j."""
    return 1 + worse.sum(axis=-1), worse.shape[-1] - worse.sum(axis=-2)
