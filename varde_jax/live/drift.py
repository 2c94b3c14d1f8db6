"""Comparing a live experiment's arms within its blocks, so that what shifts all of them alike favours none."""

from typing import NamedTuple, Self

import numpy as np

from varde_jax.data.totals import Totals
from varde_jax.live.blocks import EVIDENT, Cells
from varde_jax.live.questions import Questions
from varde_jax.live.record import Record

_NEARLY_SURE = 4.5
"""The standard errors at which the plain means are taken to be about to stop. It steers pulls, and decides no stop."""


class Blocked(NamedTuple):
    """The claims of the answer, by the plain means or, once the experiment drifts, by the `rewards` adjusted for that.

    Attributes:
        scores: Each claim's normal score within the blocks, from a `weight` of so many outcomes.
        is_excused: The claims that need none, since nothing shows that the blocks matter to them.
    """

    rewards: Totals
    questions: Questions
    scores: np.ndarray
    weight: np.ndarray
    is_excused: np.ndarray

    @classmethod
    def of(cls, record: Record, cells: Cells) -> Self:
        timeline, rewards, additive = record.timeline, record.rewards, cells.additive()
        means = additive.mean if timeline.drifts else rewards.mean
        questions = Questions.of(record.goal, np.where(rewards.count > 0, means, -np.inf))
        variance = additive.variance / rewards.count.clip(1)
        if questions.are_pairs:
            compared = cells.compared(questions)
            scores, weight = cells.within(questions, compared, additive), compared.weight
            is_excused = (compared.overlap < 0.5) & (
                not timeline.is_timed and not timeline.drifts and cells.effect() > 0.01
            )
            is_excused |= ~questions.sides(rewards.squares).any(axis=0)
            # The two arms of the closest claim share what the blocks cost it. Each other arm bears the rest of its own.
            with np.errstate(all="ignore"):
                whole = (compared.noise * questions.sides(additive.variance)).sum(axis=0)
                cost = np.nan_to_num(whole / questions.sides(variance).sum(axis=0), nan=1, posinf=1)
            for arm in np.unique(questions.ahead):
                variance[arm] *= max(cost[np.where(questions.ahead == arm, scores, np.inf).argmin()], 1)
            np.fmax.at(
                variance, questions.behind, np.fmin(whole - variance[questions.ahead], rewards.variance.max())
            )
        else:  # a mean that drifts is on one side of a level only if the blocks' means are
            scores, weight = cells.between(questions), questions.sides(cells.by_arm()).sum(axis=0)
            is_excused = np.full(len(scores), not timeline.drifts)
        if timeline.drifts:
            squares = variance * rewards.count * (rewards.count - 1)
            rewards = Totals(rewards.count, np.where(rewards.count > 0, means, 0), squares, 0 * squares)
        return cls(rewards, questions, scores, weight, is_excused | (cells.block.max(initial=0) == 0))

    def shortfalls(self, delta: float) -> np.ndarray:
        """The standard errors that each claim lacks."""
        return np.where(
            self.is_excused, 0, (self.questions.threshold(delta, self.weight) - self.scores).clip(0)
        )


def adjusted(record: Record) -> Totals:
    """The moments of the rewards, which allow for drift once there is any."""
    is_adjusted = record.timeline.drifts and record.totals.count.any()
    return Blocked.of(record, record.cells).rewards if is_adjusted else record.rewards


def has_drifted(cells: Cells) -> bool:
    """Whether the blocks shift the outcomes beyond doubt, and by enough to move a mean or to swell a variance."""
    if cells.effect() > EVIDENT:
        return False
    plain, additive, sizes = cells.totals(), cells.additive(), np.bincount(cells.block, cells.count)
    # Arms are pulled again because they began well, and then fall back. Among many, that looks like a common shift.
    luck = 2 * np.log(cells.size) * (additive.variance @ additive.freedom) / max(additive.freedom.sum(), 1)
    if 4 * np.cov(cells.shifts(), aweights=sizes, ddof=0) < luck / np.median(plain.count[cells.by_arm() > 1]):
        return False
    moves = abs(additive.mean - plain.mean) > np.sqrt(additive.variance / plain.count.clip(1)) / 2
    return bool(moves.any() or plain.count @ additive.variance < 0.8 * plain.count @ plain.variance)


def look(record: Record) -> None:
    """Bring `drifts` and `lacking` up to date, whenever the outcomes have grown by a twentieth."""
    timeline, told = record.timeline, int(record.totals.count.sum())
    if told < max(1.05 * timeline.looked, timeline.looked + 8) or not record.totals.count.any():
        return
    cells, timeline.looked, timeline.lacking = record.cells, told, []
    if not cells.block.any():
        return
    timeline.drifts = timeline.drifts or has_drifted(cells)
    if not record.totals.count.all():
        return
    blocked = Blocked.of(record, cells)
    questions, rewards, shortfalls = blocked.questions, record.rewards, blocked.shortfalls(0.05)
    if not timeline.drifts:  # only where the blocks are about to be what holds a stop back
        errors = np.sqrt(questions.sides(rewards.variance / rewards.count).sum(axis=0))
        shortfalls *= (questions.margins(rewards.mean) > _NEARLY_SURE * errors).all()
    for claim in np.argsort(-shortfalls, kind="stable")[:4] if questions.are_pairs else ():
        if shortfalls[claim] > 0:
            timeline.lacking += [record.names[questions.ahead[claim]], record.names[questions.behind[claim]]]
