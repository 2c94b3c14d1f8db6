"""How a live experiment holds its numbers, as its outcomes come to show their size."""

import math
from typing import NamedTuple

import numpy as np

from varde_jax.bandit.live.standings import Totals


class Frame(NamedTuple):
    """How a learner holds its numbers. With `binary`, rewards are 0 or 1 and moments are two counts.

    With `negated`, they are minus outcomes that are 0 or 1.
    """

    budget: int
    origin: float
    binary: bool
    float64: bool
    negated: bool = False


def origin_for(rewards: Totals, old: float) -> float:
    """What to subtract from rewards, as in `Bandit.origin`. It stays at `old` while that loses few digits."""
    means = np.where(rewards.count > 0, rewards.mean, -np.inf)
    best = means.argmax()
    top, below = means[best], means[means < means[best]].max(initial=-np.inf)
    gap = top - below if below > -np.inf else 0.0
    spread = max(gap, math.sqrt(rewards.squares[best] / max(rewards.count[best] - 1, 1)))
    if spread == 0:
        return old
    grid = 2.0 ** math.ceil(math.log2(64 * spread))
    origin = float(grid * round(top / grid))
    return origin if origin == 0 or abs(top - old) > 16 * grid else old
