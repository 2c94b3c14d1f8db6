"""What a simulation returns."""

from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np

from varde_jax.core import checks
from varde_jax.core.protocol import Metric
from varde_jax.stats.estimate import AtLeast, Estimate, mean_of, paired_difference
from varde_jax.stats.frequencies import Frequencies
from varde_jax.stats.tally import Tally


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """The outcome of `simulate`.

    Attributes:
        seed: The seed of the runs.
        checkpoints: The steps at which the runs were measured. The last is the budget.
        backend: The back end that played them, `"fused"` or `"xla"`.
        backend_reason: Why that one did.
    """

    seed: int
    checkpoints: tuple[int, ...]
    _metrics: dict[str, Metric]
    _tallies: dict[str, Tally]
    _values: dict[str, np.ndarray] | None = None
    backend: str = "xla"
    backend_reason: str = ""
    _frequencies: dict[str, Frequencies] = field(default_factory=dict)

    @property
    def runs(self) -> int:
        """The number of runs."""
        return next((tally.runs for tally in self._tallies.values()), 0)

    @property
    def budget(self) -> int:
        """The steps that each run was allowed."""
        return self.checkpoints[-1]

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names of the metrics that were recorded."""
        return tuple(self._tallies)

    def estimate(self, metric: str) -> Estimate:
        """The mean of a metric at the budget, with its standard error and 95% interval.

        If the budget has cut a `stopping_time` short in some run, the estimate is a lower bound, and says so.
        """
        estimate = self.curve(metric)[-1]
        return AtLeast(*astuple(estimate)) if self._unfinished(metric) else estimate

    def quantile(self, metric: str, q: float) -> Estimate:
        """The least value at the budget that a share `q` of the runs do not exceed, with its 95% interval.

        It is always there for `stopping_time`. Any other metric needs `per_run=True`.
        """
        q, tally = checks.probability("q", q), self._tally(metric)
        if not tally.groups.size:
            raise ValueError(
                f"metric must be a single number per run to have quantiles, and {metric!r} is not"
            )
        kept = self._frequencies.get(metric) or Frequencies().plus(self.values(metric)[:, -1])
        estimate = kept.quantile(q, self._metrics[metric])
        is_cut = self._unfinished(metric) and q * self.runs > self.runs - self._unfinished(metric)
        return AtLeast(*astuple(estimate)) if is_cut else estimate

    def curve(self, metric: str) -> Estimate:
        """The estimate at each of `checkpoints`, as arrays.

        This is an anytime curve: a snapshot of runs under way. For a method that plans for its budget, it is
        not what the method would achieve with a smaller budget.
        """
        curve, ended = mean_of(self._tally(metric), self._metrics[metric]), self._metrics[metric].ends_with
        return AtLeast(*astuple(curve)) if ended and self._tallies[ended].mean.min() < 1 else curve

    def difference(self, other: "Result", metric: str) -> Estimate:
        """This result's mean minus the other's, at their budgets, paired run by run.

        Runs with one seed share their random numbers, so the interval is narrower than two separate ones.
        """
        if (self.seed, self.runs) != (other.seed, other.runs):
            raise ValueError(
                f"other must have the same seed and runs to be paired: this result has seed {self.seed} and "
                f"{self.runs:,} runs, the other seed {other.seed} and {other.runs:,} runs"
            )
        first, second = self._tally(metric), other._tally(metric)
        if not first.groups.size:
            raise ValueError(f"metric must be a single number per run to be paired, and {metric!r} is not")
        return paired_difference(first, second, self._metrics[metric], other._metrics[metric])

    def values(self, metric: str) -> np.ndarray:
        """Each run's own value at each checkpoint, [runs, checkpoints, ...]. Needs `per_run=True`."""
        self._tally(metric)
        if self._values is None:
            raise ValueError("the runs' own values were not kept: call simulate with per_run=True")
        return self._values[metric]

    def __repr__(self) -> str:
        lines = [
            f"Result of {self.runs:,} runs at budget {self.budget:,}, seed {self.seed}, on the {self.backend} back end"
        ]
        for name, tally in self._tallies.items():
            summary = self.estimate(name) if tally.mean.ndim == 1 else f"shape {tally.mean.shape[1:]}"
            lines.append(f"  {name}: {summary}")
        return "\n".join(lines)

    def _unfinished(self, metric: str) -> int:
        """The runs in which the budget cut a number of steps short."""
        ended = self._metrics[metric].ends_with
        return round(self.runs * (1 - self._tallies[ended].mean[-1])) if ended else 0

    def _tally(self, metric: str) -> Tally:
        if metric in self._metrics and metric not in self._tallies:
            raise ValueError(f"metric {metric!r} was not recorded: call simulate with record=[{metric!r}]")
        return self._tallies[checks.choice("metric", metric, self._tallies)]


def extended(result: Result, chunk: dict[str, Any]) -> Result:
    """`result` with the next chunk of runs. It is a new object, so an interrupt cannot leave half a chunk in."""
    old = result._tallies
    names = [name for name in result._metrics if name in chunk]  # JAX has sorted the chunk's keys
    tallies = {name: old[name].plus(chunk[name]) if old else Tally.of(chunk[name]) for name in names}
    frequencies = {
        name: (result._frequencies[name] if old else Frequencies()).plus(chunk[name][:, -1])
        for name in names
        if result._metrics[name].ends_with
    }
    return replace(result, _tallies=tallies, _frequencies=frequencies)


def shortfall(result: Result) -> str | None:
    """What to warn of, if the budget has cut a metric short."""
    for name in result.metrics:
        if unfinished := result._unfinished(name):
            return (
                f"{unfinished:,} of {result.runs:,} runs had not stopped at the budget of {result.budget:,}, so "
                f"the mean {name} is only a lower bound. Raise the budget, unless a tie, an arm that never varies or "
                "the method keeps runs from stopping"
            )
    return None
