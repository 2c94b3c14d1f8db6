"""The budget at which a metric reaches a target, from its estimates at several budgets."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from varde_jax.stats.estimate import Estimate


class Crossing(NamedTuple):
    """A budget and its 95% interval. Nothing is extrapolated.

    Attributes:
        budget: From here on the interpolated mean meets the target. NaN unless the status is "interpolated".
        low: The lower end of the interval; 0 if the smallest budget may be enough.
        high: The upper end; infinite if the largest may not be.
        status: "interpolated", "met at the smallest budget", "not met at the largest budget", or "no run fell short"
            where the next mean lies at the metric's bound, whose logarithm gives no slope.
    """

    budget: float
    low: float
    high: float
    status: str


def crossing(
    budgets: Sequence[int], estimates: Sequence[Estimate], target: float, *, goal: int, ideal: float
) -> Crossing:
    """Where estimates at rising budgets cross `target`. `ideal` is the metric's best value, and may be infinite.

    Between two budgets, the logarithm of the distance from the ideal (or else the metric itself) is taken to be a line
    in the square root of the budget. The interval runs from where the estimates' hopeful ends first cross, by a power
    law, to where their other ends last cross, by an exponential. So it allows for any decay between those two.
    """

    def shortfall(values: list[float]) -> np.ndarray:
        """Above 0 where the target is not met."""
        if math.isinf(ideal):
            return goal * (target - np.array(values))
        with np.errstate(divide="ignore"):
            return np.log(np.maximum((ideal - np.array(values)) / (ideal - target), 0))

    def fraction(values: np.ndarray, left: int) -> float:
        return float(values[left] / (values[left] - values[left + 1]))

    means = shortfall([each.mean for each in estimates])
    ends = shortfall([each.low for each in estimates]), shortfall([each.high for each in estimates])
    hopeful, wary = np.minimum(*ends), np.maximum(*ends)
    last = len(budgets) - 1

    first_met = min(np.flatnonzero(hopeful <= 0).tolist(), default=last + 1)
    if 0 < first_met <= last:
        before, after = budgets[first_met - 1 : first_met + 1]
        low = before * (after / before) ** fraction(hopeful, first_met - 1)
    else:
        low = budgets[last] if first_met else 0

    unmet = max(np.flatnonzero(wary > 0).tolist(), default=-1)
    if 0 <= unmet < last:
        before, after = budgets[unmet : unmet + 2]
        high = before + (after - before) * (fraction(wary, unmet) if np.isfinite(wary[unmet + 1]) else 1)
    else:
        high = budgets[0] if unmet < 0 else math.inf

    unmet = max(np.flatnonzero(means > 0).tolist(), default=-1)
    if unmet < 0:
        budget, status = math.nan, "met at the smallest budget"
    elif unmet == last:
        budget, status = math.nan, "not met at the largest budget"
    elif np.isinf(means[unmet + 1]):
        budget, status = math.nan, "no run fell short"
    else:
        roots = np.sqrt(budgets[unmet : unmet + 2])
        budget, status = np.interp(fraction(means, unmet), (0, 1), roots) ** 2, "interpolated"
    return Crossing(float(budget), float(low), float(high), status)
