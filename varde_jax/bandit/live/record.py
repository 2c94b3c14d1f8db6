"""What has happened in a live experiment, whatever its method."""

from collections import deque
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from varde_jax.bandit.data.replay import SIGNS
from varde_jax.bandit.goals import Best, Goal
from varde_jax.bandit.live.standings import Totals


@dataclass
class Record:
    """Arms are places in `names`, and outcomes are as told. `queue`, `early` and `cancelled` serve methods with a plan.

    Attributes:
        totals: The moments of all outcomes told.
        pending: Each arm's pulls that were asked for, and neither told nor cancelled.
        binary: Whether every outcome is 0 or 1.
        orderly: Whether asks and their results have alternated, as in a simulation.
        history: The arms and outcomes in the order in which the method had them, or None if that is not kept.
        queue: The arms asked for whose results the method has not had, oldest first.
        early: For each arm, the results that wait for an older ask's.
        cancelled: The arms in `queue` that must be asked for again.
        verdict: The arms of the answer at which the stopping rule was met, or None if it has not been.
    """

    names: tuple[str, ...]
    budget: int | None
    better: str
    seed: int
    totals: Totals
    pending: np.ndarray
    binary: bool = True
    orderly: bool = True
    history: list[tuple[int, float]] | None = field(default_factory=list)
    queue: deque[int] = field(default_factory=deque)
    early: dict[int, deque[float]] = field(default_factory=dict)
    cancelled: list[int] = field(default_factory=list)
    goal: Goal = field(default_factory=Best)
    verdict: list[int] | None = None

    @classmethod
    def empty(cls, names: tuple[str, ...], budget: int | None, better: str, seed: int, goal: Goal) -> Self:
        """The record before any ask."""
        size = len(names)
        totals = Totals(np.zeros(size, np.int64), *np.zeros((3, size)))
        return cls(names, budget, better, seed, totals, np.zeros(size, np.int64), goal=goal)

    @property
    def sign(self) -> int:
        """What turns an outcome into a reward."""
        return SIGNS[self.better]

    @property
    def rewards(self) -> Totals:
        """The moments of the rewards, of which larger is better."""
        return self.totals._replace(mean=self.sign * self.totals.mean, cubes=self.sign * self.totals.cubes)

    @property
    def pulls(self) -> int:
        """The outcomes told, and the pulls pending."""
        return int(self.totals.count.sum() + self.pending.sum())
