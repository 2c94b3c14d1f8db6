"""Errors too rare for plain Monte Carlo, by adaptive importance sampling."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from varde_jax.bandit.goals import Best
from varde_jax.bandit.problems import Bandit, Bernoulli, Categorical, Gaussian
from varde_jax.bandit.rare import components, pilots, steering
from varde_jax.bandit.rare.sampling import Sampler
from varde_jax.bandit.rare.splitting import Shape
from varde_jax.bandit.run import BanditRun
from varde_jax.bandit.stopping.wrapper import FixedConfidence
from varde_jax.core import checks, tracing
from varde_jax.engine.driver import Resources, settled
from varde_jax.engine.job import MOST_RUNS, Job, make_job
from varde_jax.engine.simulation import progress_bar
from varde_jax.stats.estimate import Z95, Estimate, of_share

MOST_ARMS = 1000
_MOST_BRANCHES = 16
_MOST_MARKS = 6
_LONGEST_PILOT = 20_000
_TRUSTED = 100
"""The least effective sample size at which the standard error is itself reliable."""

_HEAVIEST = 0.03
"""A run that carries more of the estimate than this stands for a way to err that was hardly sampled."""

_STREAKS = 100
"""Errors by a late streak need lucky timing even in the mixture. Until this many are seen, the heavy ones among them
may all be missing. That cannot matter once plain runs would hold ten times as many errors."""

_SLIGHT = 0.05
"""Late streaks that carry more of the estimate than this must also have an effective sample size of `_STREAKS`."""

_SAMPLE = 20_000
"""The runs that are weighted whether they erred or not, to check the weights."""

_TOO_FEW = (
    "some way to err was seen in too few runs ({}), so the error may be above its interval. Use more runs"
)


@dataclass(frozen=True)
class RareEstimate(Estimate):
    """An `Estimate` by importance sampling.

    Attributes:
        effective_sample_size: (Σw)² / Σw² over the weights w of the runs that erred. The estimate is about as
            precise as plain Monte Carlo that saw this many errors.
        trusted: Whether that size is at least 100, no one run carries over 3% of the estimate, errors by a
            late streak are well sampled if the method can make them, and the estimate passes its checks: it is
            positive, the weights of all runs average 1, and the pilot rounds do not contradict it.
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
    estimator: Literal["splitting", "mixture"] = "splitting",
    backend: str = "auto",
    chunk_size: int | None = None,
    workers: int | None = None,
    devices: Iterable[Any] | None = None,
    progress: bool = True,
) -> RareEstimate:
    """The error of any method on Gaussian, Bernoulli or categorical arms, however small.

    Each run is played on one of a mixture of nearby bandits in which errors are common, and is weighted by its
    likelihood ratio. Four pilot rounds fit the mixture to the ways in which this method errs at this budget. The
    estimate comes from the remaining runs alone, so it is unbiased. A way to err that no run finds is still missed,
    so a doubtful estimate tends to be too low.

    Args:
        problem: A bandit of up to 1,000 arms.
        runs: At least 1,000. The pilot rounds take 28% of them, and at most 80,000.
        estimator: With `"splitting"` each run splits into branches near its end, and a branch may steer the last
            rewards of a starved arm. That takes up to twice the pulls, and finds the errors of methods such as
            VarDE. `"mixture"` does neither, and repeats the estimates of version 0.1. The rest is as in `simulate`.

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
    checks.choice("estimator", estimator, ("splitting", "mixture"))
    if not problem.gaps().any():
        return _judged(
            _estimate(_Weights(), 0, 1), ["every arm is a best one, so there is no error to estimate"]
        )

    sampler, pilot = _sampler(job, estimator, resources), min(runs * 7 // 100, _LONGEST_PILOT)
    first, final = pilots.first_mixture(sampler), range(pilots.ROUNDS * pilot, runs)
    choice = settled(sampler.on(first), resources)[1]
    sampler = replace(sampler, job=replace(job, backend=choice.name))
    weights, streaks, sample, fewest = _Weights(), _Weights(), [], np.inf
    with progress_bar(runs, progress, unit=" runs", unit_scale=True) as bar:
        fit = pilots.fit(sampler, first, pilot, bar)
        for chunk in sampler.play(fit.mixture, final, bar, _SAMPLE):
            weights, streaks = (
                weights.plus(chunk.totals()),
                streaks.plus(chunk.totals(chunk.mistakes.chosen_late())),
            )
            sample += np.exp(chunk.sample).tolist()
            fewest = chunk.mistakes.pulls[:, 1].min(initial=fewest)

    most = 1 / float(
        fit.mixture.shares[0]
    )  # the first component is the true bandit, so no weight exceeds this
    estimate = replace(
        _estimate(weights, len(final), most), backend=choice.name, backend_reason=choice.reason
    )
    budget, late = sampler.shape.budget, sampler.shape.budget - sampler.shape.late
    # A method that starves an arm may return to it at any time, and perhaps no return fell in the late part.
    starves = fewest < late / 4 and method.phase_ends(len(problem.means), budget) is None
    may_streak = fit.saw_streaks or streaks.number or (starves and len(final) * late < _STREAKS * budget)
    streaks_matter = streaks.total > weights.total + np.log(_SLIGHT)
    is_rare = estimate.mean * len(final) < 10 * _STREAKS
    heaviest = np.exp(weights.largest - weights.total) if weights.number else 0.0
    too_few = {
        f"its effective sample size is {weights.size:.0f}, of the {_TRUSTED} needed": weights.size < _TRUSTED,
        f"one run carries {heaviest:.0%} of it": heaviest > _HEAVIEST,
        f"{streaks.number} runs had a late streak, of the {_STREAKS} needed": (
            is_rare and may_streak and streaks.number < _STREAKS
        ),
        f"its late streaks have an effective sample size of {streaks.size:.0f}, of the {_STREAKS} needed": (
            is_rare and streaks_matter and streaks.size < _STREAKS
        ),
    }
    sign = next((sign for sign, holds in too_few.items() if holds), "")
    doubts = {
        "its weights do not average 1, so they are wrong": not _averages_one(np.array(sample), most),
        "it is no positive number with an error": not (0 < estimate.mean < np.inf and estimate.stderr > 0),
        # By Markov's inequality the pilots' own estimate is seldom far above the truth.
        "the pilot rounds found far more errors": fit.log_error > weights.total - np.log(len(final) / 1000),
        _TOO_FEW.format(sign): sign,
    }
    return _judged(estimate, [doubt for doubt, holds in doubts.items() if holds])


def _sampler(job: Job, estimator: str, resources: Resources) -> Sampler:
    assert isinstance(job.run, BanditRun) and isinstance(job.run.problem, Bandit)
    problem, budget = job.run.problem, job.run.budget
    if estimator == "mixture":
        late = budget - components.last_pulls(problem, budget, 8)
        return Sampler(job, Shape(late, 1, late, (), budget), None, resources)
    last = components.last_pulls(problem, budget, 20)
    branch = max(last, -(-budget // _MOST_BRANCHES))
    ends = job.run.method.phase_ends(job.run.size, budget)
    times = budget * np.arange(1, 4) // 4 if ends is None else np.asarray(ends)[:-1]
    marks = tuple(sorted({int(time) for time in times if 0 < time < budget}, reverse=True)[:_MOST_MARKS])
    # The branches together are no longer than the budget, so a run takes less than twice the pulls of a plain one.
    shape = Shape(budget - branch, budget // branch, budget - last, marks, budget)
    return Sampler(job, shape, steering.ladder(problem), resources)


def _averages_one(weights: np.ndarray, most: float) -> bool:
    """Whether the weights of all runs, right or wrong, average 1 within five standard errors, as they must."""
    variance = most - 1  # the largest that their bound allows
    return bool(abs(weights.mean() - 1) <= 5 * np.sqrt(variance / len(weights)))


def _judged(estimate: RareEstimate, doubts: list[str]) -> RareEstimate:
    if doubts:
        warnings.warn(f"the estimate cannot be trusted: {'; '.join(doubts)}", RuntimeWarning, stacklevel=4)
    return replace(estimate, trusted=not doubts)


class _Weights(NamedTuple):
    """The logarithms of the sum of some weights, of the sum of their squares, and of the largest. And their number."""

    total: float = -np.inf
    squares: float = -np.inf
    largest: float = -np.inf
    number: int = 0

    def plus(self, log_weights: np.ndarray) -> "_Weights":
        return _Weights(
            np.logaddexp.reduce(log_weights, initial=self.total),
            np.logaddexp.reduce(2 * log_weights, initial=self.squares),
            log_weights.max(initial=self.largest),
            self.number + len(log_weights),
        )

    @property
    def size(self) -> float:
        return 0.0 if self.total == -np.inf else float(np.exp(2 * self.total - self.squares))


def _estimate(weights: _Weights, runs: int, most: float) -> RareEstimate:
    """The estimate from the weights of those of `runs` runs that erred, not yet judged. None exceeds `most`."""
    if weights.size == 0:
        high = min(of_share(0.0, runs).high * most, 1.0) if runs else 0.0
        return RareEstimate(0.0, high / (2 * Z95), 0.0, high, 0.0, False)
    mean, size = float(np.exp(weights.total) / runs), weights.size
    relative = float(np.sqrt(max(runs / size - 1, 0) / (runs - 1)))
    # Symmetric in the logarithm, since sums of weights are skewed upwards.
    reach = float(np.exp(Z95 * relative))
    return RareEstimate(mean, mean * relative, mean / reach, mean * reach, size, False)
