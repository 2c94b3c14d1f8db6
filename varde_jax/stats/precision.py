"""Whether an interval is narrow enough, judged so that stopping there does not spoil its coverage.

The width of a share's interval moves with its mean. A study that stopped at the first narrow interval would thus stop
most often on a mean that is off to one side. A quarter of the runs say much less about the error of the whole mean,
so they decide, with a margin that lets the whole interval pass nearly whenever they do.
"""

import math

import numpy as np

from varde_jax.core.protocol import Metric
from varde_jax.stats.estimate import from_moments
from varde_jax.stats.tally import Tally

_EVERY = 4


def forecast_width(tally: Tally, metric: Metric, *, relative: bool) -> float:
    """The width of the final mean's interval as every fourth run foretells it, plus one standard error of that.

    With `relative` it is a fraction of those runs' mean.
    """
    sizes = tally.sizes[::_EVERY]
    sums, runs = tally.groups[: tally.runs : _EVERY], int(sizes.sum())
    if len(sizes) < 2:
        return math.inf
    mean = sums.sum() / runs
    residuals = sums - sizes * mean
    squares = residuals**2 / sizes
    estimate = from_moments(mean, squares.sum() / (len(sizes) - 1) * (runs - 1), runs, metric)
    scale = max(abs(mean), 1e-100) if relative else 1

    # Each group's influence on the logarithm of the squared width.
    influence = squares / squares.mean() if squares.any() else squares
    if relative:
        influence = influence - 2 * residuals / math.copysign(scale * sizes.mean(), mean)
    margin = 1 + np.std(influence) / math.sqrt(len(sizes))
    return float((estimate.high - estimate.low) / scale * math.sqrt(margin * runs / tally.runs))
