"""Whether a real experiment may stop, and on what that rests."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from varde_jax.bandit.families import Bounded, Family, UnknownVariances
from varde_jax.bandit.relabelling import at_arms
from varde_jax.live import tails
from varde_jax.live.columns import UNSEEN_DRIFT, open_doubts
from varde_jax.live.drift import Blocked
from varde_jax.live.questions import Questions
from varde_jax.live.record import Record

NORMAL, BINARY, BOUNDED = "roughly normal outcomes", "outcomes of 0 and 1", "outcomes within the bounds"
SHIFTS = "blocks that shift all arms alike"

NOT_YET = "Do not stop yet"
ALL_ZEROS = "Every outcome so far is 0, which does not show how large one can be: give their bounds."


@dataclass(frozen=True)
class Verdict:
    """What `may_stop` returns. It is true if you may stop, and printing it gives the rest in sentences.

    Attributes:
        may_stop: Whether you may.
        delta: The chance of a wrong stop that is allowed.
        assumes: What the guarantee needs of the outcomes.
        rarity: Where they have no known bounds, the guarantee leaves aside outcomes rarer than 1 in so many.
        doubts: What withholds a stop, beside a lack of outcomes, and how to settle each.
    """

    may_stop: bool
    delta: float
    assumes: tuple[str, ...] = ()
    rarity: float | None = None
    doubts: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.may_stop

    def __str__(self) -> str:
        level = f"{100 * self.delta:g}%"
        if not self.may_stop:
            return "\n".join(
                [f"{NOT_YET}: a wrong answer is not ruled out at the {level} level.", *self.doubts]
            )
        text = f"You may stop: this rule errs in under {level} of experiments, however often you look."
        text += f" It assumes {', and '.join(self.assumes)}." * bool(self.assumes)
        if self.rarity is not None:
            text += (
                f"\nThat leaves aside outcomes rarer than 1 in {self.rarity:,.12g}, which may not have come yet. "
                "If rarer ones could matter, state their rarity or the outcomes' bounds."
            )
        return text


def standing_doubts(record: Record, delta: float) -> list[str]:
    """What a file's unread columns leave open at this δ, until the outcomes since the file settle the answer alone."""
    if not record.suspicions or not record.totals.count.any():
        return []
    questions = Blocked.of(record, record.cells).questions
    later = record.timeline.table(record.places, record.sign, after=record.timeline.filed)
    if later.by_arm().all():
        compared = later.compared(questions) if questions.are_pairs else None
        scores = later.within(questions, compared, later.additive()) if compared else later.between(questions)
        if (
            scores > questions.threshold(delta, compared.weight if compared else later.block.max() + 1)
        ).all():
            return []
    if questions.leaders(record.names) != record.judged:
        return [each.text for each in record.suspicions]
    return open_doubts(record.suspicions, questions.tests, delta)


def evident(doubts: list[str]) -> tuple[str, ...]:
    """The doubts that are worth telling where no stop is at stake."""
    return tuple(each for each in doubts if each != UNSEEN_DRIFT)


def verdict_of(
    record: Record, family: Family, delta: float, is_sure: bool, answer: Callable[[], np.ndarray]
) -> Verdict:
    """`is_sure` says whether the plain means pass their test, and `answer` gives the mask that the standings show.

    A stop also needs the arms to win within the blocks. Once the experiment drifts, that test takes the other's place.
    """
    doubts, drifts, count = standing_doubts(record, delta), record.timeline.drifts, record.totals.count
    assumed = NORMAL if not isinstance(family, Bounded) else BOUNDED if record.bounds else BINARY
    assumes = tuple(dict.fromkeys((assumed, NORMAL, SHIFTS))) if drifts else (assumed,)
    if not (is_sure or drifts) or count.min() < (5 if drifts else 1):
        return Verdict(False, delta, assumes, None, evident(doubts))
    blocked = Blocked.of(record, record.cells)
    shortfalls = blocked.shortfalls(delta)
    is_sure = (is_sure or not blocked.is_excused.any()) and not shortfalls.any()
    is_sure = is_sure and _agrees(record, blocked.rewards.mean, answer())
    if shortfalls.any() and (not drifts or not blocked.weight.all()):
        doubts.append(_seldom_together(record, blocked.questions, int(shortfalls.argmax())))
    if is_sure and assumed == BINARY and not record.counts_successes and not record.totals.mean.any():
        doubts.append(ALL_ZEROS)
    rarity = None
    if is_sure and drifts and isinstance(family, Bounded):
        is_sure = _survives_the_unseen(blocked, record.sign * np.array(record.bounds or (0, 1)), delta)
    elif is_sure and (drifts or isinstance(family, UnknownVariances)):
        rarity, lacking = vouched(count.min(), len(count), delta, record.rarity)
        doubts += _too_skewed(record, blocked, delta) + lacking
    return Verdict(
        is_sure and not doubts, delta, assumes, rarity, tuple(doubts) if is_sure else evident(doubts)
    )


def _survives_the_unseen(blocked: Blocked, ends: np.ndarray, delta: float) -> bool:
    """Whether each claim would still pass, were an arm at its bound as often as its count has not ruled out."""
    questions, (count, mean, *_) = blocked.questions, blocked.rewards
    share, threshold = (
        questions.threshold(delta, count) ** 2 / 2 / count,
        questions.threshold(delta, blocked.weight),
    )
    moves = questions.sides(share * (mean - ends.min()))[0] + questions.sides(share * (ends.max() - mean))[1]
    spare = questions.margins(mean) * (1 - threshold / np.maximum(blocked.scores, threshold))
    return bool((blocked.is_excused | (spare > moves)).all())


def _too_skewed(record: Record, blocked: Blocked, delta: float) -> list[str]:
    """Drift would pass for skew, so then only a lognormal tail counts, and that against twice the margin."""
    questions, drifts = blocked.questions, record.timeline.drifts
    sizes = np.array([record.sizes.get(name, tails.Sizes()) for name in record.names])
    outcomes = record.totals._replace(
        squares=blocked.rewards.squares, cubes=record.totals.cubes * (not drifts)
    )
    moves = tails.reaches(outcomes, sizes, questions.threshold(delta, outcomes.count))[:: record.sign]
    arm = tails.open_arm(questions, questions.margins(blocked.rewards.mean) * (1 + drifts), *moves)
    return [] if arm is None else [skewed(record.names[arm])]


def _agrees(record: Record, means: np.ndarray, answer: np.ndarray) -> bool:
    """Whether a method's answer is the one whose claims are tested, or differs from it only in a tie."""
    with jax.enable_x64(True):
        goal, values = at_arms(record.goal, np.arange(len(means))), jnp.asarray(means)
        return bool(
            goal.regret(values, jnp.asarray(answer))
            <= goal.regret(values, goal.answer(values)) + 1e-6 * np.ptp(means)
        )


def skewed(arm: str) -> str:
    return f"The outcomes of {arm!r} are so skewed that rare ones could change the answer: sample more, or give bounds."


def vouched(count: int, arms: int, delta: float, wanted: float | None) -> tuple[float, list[str]]:
    """The rarity that so many outcomes of every arm vouch for, rounded down; and the doubt if more is `wanted`.

    But for a chance δ, each arm has then had any kind of outcome that is as common as 1 in so many.
    """
    each = math.log(arms / delta)
    rarity = math.floor(count / each) if count >= 10 * each else math.floor(10 * count / each) / 10
    if wanted is None or count >= wanted * each:
        return max(rarity, wanted or 0), []
    return rarity, [
        f"To vouch for outcomes as rare as 1 in {wanted:,.12g}, every arm needs {math.ceil(wanted * each):,}."
    ]


def _seldom_together(record: Record, questions: Questions, claim: int) -> str:
    heading = record.timeline.heading
    if not questions.are_pairs:
        return "The outcomes drift, and there are too few blocks to say on which side their means will stay."
    first, second = (record.names[arms[claim]] for arms in questions[:2])
    text = f"{first!r} and {second!r} have had too few outcomes side by side to rule out drift"
    return text + (
        f" with {heading}: sample both together, or ignore that column."
        if heading
        else ": sample both together."
    )
