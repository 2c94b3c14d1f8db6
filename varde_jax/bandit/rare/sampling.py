"""Play runs on a mixture, and weigh the branches that erred."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from varde_jax.bandit.problems import Bandit
from varde_jax.bandit.rare.mixture import Mistakes, Mixture
from varde_jax.bandit.rare.splitting import Shape, SplitRun
from varde_jax.bandit.rare.steering import Ladder
from varde_jax.bandit.run import BanditRun
from varde_jax.engine.driver import Resources, play_chunks
from varde_jax.engine.job import Job


class Weighed(NamedTuple):
    """The branches that erred in a chunk of runs. All weights are logarithms.

    Attributes:
        mistakes: What each branch saw.
        run: The place of its run among the runs that erred.
        parts: The part of that run which it stands for.
        weights: That part times its likelihood ratio.
        sample: The likelihood ratios of some runs' first branches, whether they erred or not.
    """

    mistakes: Mistakes
    run: np.ndarray
    parts: np.ndarray
    weights: np.ndarray
    sample: np.ndarray

    def totals(self, among: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The sum of these branches' weights in each run that has one. Runs are independent, and branches are not."""
        return np.logaddexp.reduceat(self.weights[among], np.unique(self.run[among], return_index=True)[1])


@dataclass(frozen=True)
class Sampler:
    """How the runs of a `job` are played: their `shape`, and the `ladder` of any steering."""

    job: Job
    shape: Shape
    ladder: Ladder | None
    resources: Resources

    @property
    def problem(self) -> Bandit:
        """The true bandit, centred as the runs see it."""
        assert isinstance(self.job.run, BanditRun) and isinstance(self.job.run.problem, Bandit)
        return self.job.run.problem

    def on(self, mixture: Mixture) -> Job:
        """The job of runs drawn from a mixture."""
        assert isinstance(self.job.run, BanditRun)
        problems, cumulative = (mixture.early.problems, mixture.late.problems), np.cumsum(mixture.shares)
        changes = np.array(self.shape.moments)[mixture.until]
        run = SplitRun(self.job.run, *problems, changes, mixture.steered, cumulative, self.ladder, self.shape)
        return replace(self.job, run=run, metrics=run.describe())

    def play(self, mixture: Mixture, runs: range, bar: Any, sample: int = 0) -> Iterator[Weighed]:
        """Play `runs`, a chunk at a time. The first `sample` of them are weighed even if they were right."""
        for chunk in play_chunks(self.on(mixture), runs, self.resources):
            wrong = chunk["error"][:, 0]
            bar.update(len(wrong))
            # Where every branch erred the run was lost before it split. They are alike, so one stands for them all.
            lost = np.asarray(wrong.all(axis=1))
            places, branches = (wrong & (~lost[:, None] | (np.arange(self.shape.branches) == 0))).nonzero()
            mistakes, parts = (
                _seen(chunk, places, branches),
                np.where(lost, 0, -np.log(wrong.shape[1]))[places],
            )
            weights = parts - mixture.log_ratio(self.problem, mistakes)
            run = np.unique(places, return_inverse=True)[1]

            sampled = np.arange(min(sample, len(wrong)))
            sample -= len(sampled)
            ratios = -mixture.log_ratio(self.problem, _seen(chunk, sampled, 0 * sampled))
            yield Weighed(mistakes, run, parts, weights, ratios)


def _seen(chunk: dict[str, np.ndarray], places: np.ndarray, branches: np.ndarray) -> Mistakes:
    pulls, mean, squares, answer, steering = (chunk[name][places, 0, branches] for name in Mistakes._fields)
    return Mistakes(
        pulls.astype(float), mean.astype(float), squares.astype(float), answer, steering.astype(float)
    )
