"""Errors too rare for plain Monte Carlo, by adaptive importance sampling."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import logsumexp

from varde_jax.bandit.goals import Best
from varde_jax.bandit.problems import Bandit, Bernoulli, Categorical, Gaussian
from varde_jax.bandit.rare import mixture as mixtures
from varde_jax.bandit.rare.mixture import Mistakes, Mixture
from varde_jax.bandit.run import COMPONENT, BanditRun
from varde_jax.bandit.stopping.wrapper import FixedConfidence
from varde_jax.core import checks, tracing
from varde_jax.core.protocol import Metric, Run
from varde_jax.core.random import Stream
from varde_jax.engine.driver import Resources, play_chunks, settled
from varde_jax.engine.job import MOST_RUNS, Job, make_job
from varde_jax.engine.simulation import progress_bar
from varde_jax.stats.estimate import Z95, Estimate, of_share

MOST_ARMS = 1000
_PILOTS = 4
_LONGEST_PILOT = 20_000
_TRUSTED = 100
"""The least effective sample size at which the standard error is itself reliable."""

_HEAVIEST = 0.03
"""A run that carries more of the estimate than this stands for a way to err that was hardly sampled."""

_STREAKS = 100
"""Errors by a late streak need lucky timing even in the mixture. Until this many are seen, the heavy ones among them
may all be missing. That cannot matter once plain runs would hold ten times as many errors."""

_SAMPLE = 20_000
"""The runs that are weighted whether they erred or not, to check the weights."""

_TOO_FEW = (
    "some way to err was seen in too few runs, so the error may well be above its interval. Use more runs"
)


@dataclass(frozen=True)
class RareEstimate(Estimate):
    """An `Estimate` by importance sampling.

    Attributes:
        effective_sample_size: (Σw)² / Σw² over the weights w of the runs that erred. The estimate is about as
            precise as plain Monte Carlo that saw this many errors.
        trusted: Whether that size is at least 100, no one run carries over 3% of the estimate, errors by a
            late streak were either never seen or seen 100 times, and the estimate passes its checks: it is positive,
            the weights of all runs average 1, and the pilot rounds do not contradict it.
        backend: The back end that played the runs, and `backend_reason` why. They are empty if none was played.
    """

    effective_sample_size: float
    trusted: bool
    backend: str = field(default="", compare=False)
    backend_reason: str = field(default="", compare=False)

    def __str__(self) -> str:
        verdict = "" if self.trusted else ": not to be trusted"
        return f"{super().__str__()}, effective sample size {self.effective_sample_size:,.0f}{verdict}"


@tracing.unchanging()
def rare_error(
    problem: Bandit,
    method: Any,
    *,
    budget: int,
    runs: int,
    seed: int = 0,
    backend: str = "auto",
    chunk_size: int | None = None,
    workers: int | None = None,
    devices: Iterable[Any] | None = None,
    progress: bool = True,
) -> RareEstimate:
    """The error of any method on Gaussian, Bernoulli or categorical arms, however small.

    Each run is played on one of a mixture of nearby bandits in which errors are common, some of which change
    for the last pulls, and is weighted by its likelihood ratio. Four pilot rounds fit the mixture, in means
    and variances, to the ways in which this method errs at this budget. The estimate comes from the remaining
    runs alone, so it is unbiased. A way to err that no run finds is still missed, so a doubtful estimate tends
    to be too low.

    Args:
        problem: A bandit of up to 1,000 arms.
        runs: At least 1,000. The pilot rounds take 28% of them, and at most 80,000. The rest is as in `simulate`.

    Warns:
        RuntimeWarning: If the estimate is not `trusted`.

    >>> from varde_jax import bandit
    >>> error = rare_error(bandit.gaussian([1, 0], 1), bandit.uniform(), budget=200, runs=10_000)
    >>> error.trusted and 6e-13 < error.mean < 9e-13  # the closed form is 7.7e-13
    True
    """
    if not isinstance(problem, Gaussian | Bernoulli | Categorical):
        raise ValueError(
            f"problem must have Gaussian, Bernoulli or categorical arms, got {type(problem).__name__}"
        )
    if type(problem.goal) is not Best or isinstance(method, FixedConfidence):
        raise ValueError(
            "rare_error is for the best arm at a fixed budget: use simulate for another goal or a stopping rule"
        )
    checks.integer("the number of arms in problem", len(problem.means), low=2, high=MOST_ARMS)
    job = make_job(problem, method, budget=budget, seed=seed, backend=backend)
    runs = checks.integer("runs", runs, low=1000, high=MOST_RUNS)
    resources = Resources.checked(chunk_size, workers, devices)
    assert isinstance(job.run, BanditRun)
    if not problem.gaps().any():
        return _judged(
            _estimate(_Weights(), 0), ["every arm is a best one, so there is no error to estimate"]
        )

    centred, pilot = job.run.problem, min(runs * 7 // 100, _LONGEST_PILOT)
    assert isinstance(centred, Bandit)
    job = replace(
        job, checkpoints=(job.run.budget - mixtures.last_pulls(centred, job.run.budget), job.run.budget)
    )
    history = [mixtures.first_mixture(centred)]
    found: list[Mistakes] = []
    choice = settled(_on(history[0], job), resources)[1]
    job = replace(job, backend=choice.name)
    with progress_bar(runs, progress, unit=" runs", unit_scale=True) as bar:
        for first in range(0, _PILOTS * pilot, pilot):
            played = _play(job, history[-1], range(first, first + pilot), resources, bar)
            found += (each.where(wrong) for each, wrong in played)
            mistakes = Mistakes(*map(np.concatenate, zip(*found, strict=True)))
            # All rounds so far count as one sample from the average of their mixtures.
            log_weights = -logsumexp([each.log_ratio(centred, mistakes) for each in history], axis=0)
            history.append(
                mixtures.adapted(centred, mistakes, log_weights) if log_weights.size else history[-1]
            )
        by_pilots, late_in_pilots = _Weights().plus(log_weights), mistakes.chosen_late().any()

        final, weights, streaks = range(_PILOTS * pilot, runs), _Weights(), 0
        sample: list[float] = []
        for each, wrong in _play(job, history[-1], final, resources, bar):
            weighed = wrong | (np.arange(len(wrong)) < _SAMPLE - len(sample))
            log_weights = -history[-1].log_ratio(centred, each.where(weighed))
            sample += np.exp(log_weights[: _SAMPLE - len(sample)]).tolist()
            weights = weights.plus(log_weights[wrong[weighed]])
            streaks += int(each.where(wrong).chosen_late().sum())

    estimate = replace(_estimate(weights, len(final)), backend=choice.name, backend_reason=choice.reason)
    doubts = {
        "its weights do not average 1, so they are wrong": not _averages_one(np.array(sample)),
        "it is no positive number with an error": not (0 < estimate.mean < np.inf and estimate.stderr > 0),
        # By Markov's inequality the pilots' own estimate is seldom far above the truth.
        "the pilot rounds found far more errors": by_pilots.total - np.log(pilot)
        > weights.total - np.log(len(final) / 1000),
        _TOO_FEW: weights.size < _TRUSTED
        or np.exp(weights.largest - weights.total) > _HEAVIEST
        or (
            (late_in_pilots or streaks) and streaks < _STREAKS and estimate.mean * len(final) < 10 * _STREAKS
        ),
    }
    return _judged(estimate, [doubt for doubt, holds in doubts.items() if holds])


def _averages_one(weights: np.ndarray) -> bool:
    """Whether the weights of all runs, right or wrong, average 1 within five standard errors, as they must."""
    variance = 1 / mixtures.TRUE_SHARE - 1  # the largest that their bound allows
    return bool(abs(weights.mean() - 1) <= 5 * np.sqrt(variance / len(weights)))


def _judged(estimate: RareEstimate, doubts: list[str]) -> RareEstimate:
    if doubts:
        warnings.warn(f"the estimate cannot be trusted: {'; '.join(doubts)}", RuntimeWarning, stacklevel=4)
    return replace(estimate, trusted=not doubts)


class MixtureRun(Run):
    """A run on one pair of `early` and `late` bandits, drawn by `cumulative` shares, and judged on `base.problem`.

    It is played in two legs, of which the second is the late one.
    """

    base: BanditRun
    early: Bandit
    late: Bandit
    cumulative: Any

    @property
    def needs_float64(self) -> bool:
        return self.base.needs_float64 or self.base.blurred

    def describe(self) -> dict[str, Metric]:
        return dict.fromkeys(("error", *Mistakes._fields), Metric())

    def init(self, stream: Stream) -> Any:
        component = jnp.sum(self.cumulative[:-1] <= stream.at(COMPONENT).uniform())
        return jax.tree.map(lambda leaf: leaf[component], (self.early, self.late)), self.base.init(stream)

    def advance(self, state: Any, start: Any, stop: Any) -> Any:
        pair, inner = state
        problem = jax.tree.map(lambda early, late: jnp.where(start == 0, early, late), *pair)
        return pair, self.base.replace(problem=problem).advance(inner, start, stop)

    def metrics(self, state: Any, step: Any) -> dict[str, Array]:
        metrics, moments = self.base.metrics(state[1], step), self.base.moments(state[1])
        answer = jnp.argmax(metrics["recommended"])
        return {
            "error": metrics["error"],
            **Mistakes(moments.count, moments.mean, moments.squares, answer)._asdict(),
        }

    def faults(self, state: Any) -> dict[str, Array]:
        return self.base.faults(state[1])


def _on(mixture: Mixture, job: Job) -> Job:
    assert isinstance(job.run, BanditRun)
    run = MixtureRun(job.run, mixture.early.problems, mixture.late.problems, np.cumsum(mixture.shares))
    return replace(job, run=run, metrics=run.describe())


def _play(
    job: Job, mixture: Mixture, runs: range, resources: Resources, bar: Any
) -> Iterator[tuple[Mistakes, np.ndarray]]:
    """Play `runs` on the mixture. Yield what each saw and whether it erred, a chunk at a time."""
    for chunk in play_chunks(_on(mixture, job), runs, resources):
        bar.update(len(chunk["error"]))
        count, mean, squares, answer = (chunk[name] for name in Mistakes._fields)
        yield (
            Mistakes(count.astype(float), mean.astype(float), squares.astype(float), answer),
            chunk["error"][:, -1],
        )


class _Weights(NamedTuple):
    """The logarithms of the sum of some weights, of the sum of their squares, and of the largest."""

    total: float = -np.inf
    squares: float = -np.inf
    largest: float = -np.inf

    def plus(self, log_weights: np.ndarray) -> "_Weights":
        return _Weights(
            np.logaddexp.reduce(log_weights, initial=self.total),
            np.logaddexp.reduce(2 * log_weights, initial=self.squares),
            log_weights.max(initial=self.largest),
        )

    @property
    def size(self) -> float:
        return 0.0 if self.total == -np.inf else float(np.exp(2 * self.total - self.squares))


def _estimate(weights: _Weights, runs: int) -> RareEstimate:
    """The estimate from the weights of those of `runs` runs that erred, not yet judged."""
    if weights.size == 0:
        high = min(of_share(0.0, runs).high / mixtures.TRUE_SHARE, 1.0) if runs else 0.0
        return RareEstimate(0.0, high / (2 * Z95), 0.0, high, 0.0, False)
    mean, size = float(np.exp(weights.total) / runs), weights.size
    relative = float(np.sqrt(max(runs / size - 1, 0) / (runs - 1)))
    # Symmetric in the logarithm, since sums of weights are skewed upwards.
    reach = float(np.exp(Z95 * relative))
    return RareEstimate(mean, mean * relative, mean / reach, mean * reach, size, False)
