"""Whether a column that was not read could explain the differences between the arms. It goes by the data alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from varde_jax.bandit.goals import SIGNS, Best, Goal
from varde_jax.data import words
from varde_jax.data.doubt import flag
from varde_jax.data.model import Outcomes
from varde_jax.data.sheet import Column, groups
from varde_jax.live.blocks import EVIDENT, Cells, Compared
from varde_jax.live.questions import Questions, normal_score, threshold

ROW = "row"
"""In place of a heading, the order of the rows."""

CLEARED = 1e9

UNSEEN_DRIFT = (
    "The arms lie in different parts of the file, so a drift too slight to see could explain the difference. Give "
    "--block row to compare them within stretches of rows, or --any-order if the order of the rows means nothing."
)
"""Any adaptive experiment samples its arms at different times, so this is told only where it withholds a stop."""

_TIMES = words.DATES | frozenset(("batch", "wave", "period"))

_APART = 0.2
"""The overlap below which two arms count as never having met in a block."""

_WEAKER = 1.2
"""The standard errors by which allowing for a column must weaken a claim, for that to count."""

_PAIRED = (
    " Keep some rows with --where, or make it the item with --pair, or take no notice of it with --ignore."
)


class Suspicion(NamedTuple):
    """A sentence on a column, and the least `score` that a claim has once it is allowed for, from `count` units.

    A score of `CLEARED` marks a column that the outcomes depend on, but which does not explain the file's own answer.
    """

    text: str
    score: float
    count: float  # type: ignore[assignment]


def entries_of(data: Outcomes, size: int) -> Cells:
    """A file's rewards, with each entry in a cell of its own."""
    squares = np.zeros(len(data.arms)) if data.squares is None else data.squares
    rewards = SIGNS[data.reading.better] * data.values
    return Cells(data.arms, np.arange(len(data.arms)), data.counts.astype(float), rewards, squares, size)


def clustered(data: Outcomes, headings: list[str]) -> Outcomes:
    """With an arm's outcomes that agree in these columns counted as one, their mean."""
    sheet, others, rows = data.unread
    levels = groups(list(map(sheet.find, headings)), len(sheet))[rows]
    _, first, units = np.unique(levels * len(data.names) + data.arms, return_index=True, return_inverse=True)
    means = np.bincount(units, data.counts * data.values) / np.bincount(units, data.counts)
    steady = [each for each in others if (each.codes[rows] == each.codes[rows[first]][units]).all()]
    note = f"An arm's rows with one {', '.join(map(repr, headings))} count as one outcome, their mean."
    is_binary = data.reading.is_binary and bool(np.isin(means, (0, 1)).all())
    return replace(
        data,
        arms=data.arms[first],
        values=means,
        counts=np.ones(len(first), np.int64),
        squares=None,
        unread=data.unread._replace(columns=steady, rows=rows[first]),
        reading=replace(data.reading, is_binary=is_binary, notes=(*data.reading.notes, note)),
    )


def time_of(data: Outcomes) -> list[str]:
    """The heading of the unread column that says when each outcome came, if one does. Of several, the finest."""
    times = [each for each in data.unread.columns if each.kind == "date" or each.is_headed(_TIMES)]
    finest = max(times, key=lambda each: len(each.sample.texts), default=None)
    return [finest.heading] if finest and len(finest.sample.texts) > 1 else []


def blocks_of(data: Outcomes, headings: list[str]) -> np.ndarray:
    """Each entry's block. Numbers and times that seldom repeat, and the order of the rows, are cut into stretches."""
    (sheet, _, rows), blocks = data.unread, np.zeros(len(data.arms), np.int64)
    for heading in headings:
        if heading == ROW and not any(each.is_headed([ROW]) for each in sheet.columns):
            codes = _stretches(rows, _finest(data))
        else:
            codes = (column := sheet.find(heading)).levels[rows]
            if codes.max(initial=0) > len(rows) / 4 and (order := _order(column)) is not None:
                codes = _stretches(order[rows], _finest(data))
        blocks = np.unique(blocks * (codes.max(initial=0) + 1) + codes, return_inverse=True)[1]
    return blocks


def suspicions(
    data: Outcomes, entries: Cells, goal: Goal, *, order_within: np.ndarray | None
) -> list[Suspicion]:
    """Of each unread column, and of the order of the rows within some blocks, if those are given."""
    whole, rows, found = entries.totals(), data.unread.rows, []
    if whole.count.min() < 2 or entries.size <= getattr(goal, "m", int(isinstance(goal, Best))):
        return []
    judge = _Judge(entries, Questions.of(goal, whole.mean))
    for column in data.unread.columns:
        codes = column.levels[rows]
        weakest: list[Suspicion] = []
        if not codes.any():
            continue
        if codes.max() < 0.9 * len(codes):
            cells, is_telling = judge.entries.merged(codes), column.says(frozenset({"status"}))
            weakest += judge.weakened(cells, is_telling=is_telling)
            if (matters := cells.effect() < EVIDENT) or is_telling:
                weakest.append(Suspicion("cleared", CLEARED, 1))
            changes = np.count_nonzero(np.diff(codes[np.argsort(rows, kind="stable")])) if matters else np.inf
            if changes < 2 * len(cells.arm):  # the rows are sorted by it, so its effects are no drift
                entries = entries.less(codes)
        if codes.max() > 8 and (order := _order(column)) is not None:
            weakest += judge.in_order(order[rows], _finest(data))
        for each in sorted(weakest, key=lambda x: x.score)[:1]:
            found.append(each._replace(text=_told(f"{column!r}", each.text, column)))
    if order_within is not None:
        judge = judge if entries is judge.entries else _Judge(entries, judge.questions)
        weakest = judge.in_order(rows, _finest(data), order_within)
        for each in weakest[:1]:
            is_seen = weakest[-1].score == CLEARED
            found.append(
                each._replace(text=_told("the order of the rows", each.text) if is_seen else UNSEEN_DRIFT)
            )
    return found


def suspicions_within_items(data: Outcomes, goal: Goal) -> list[Suspicion]:
    """For paired outcomes, with each item's mean taken off, so that only what differs within an item can count."""
    assert data.items is not None
    entries = entries_of(data, len(data.names))
    means = np.bincount(data.items, entries.count * entries.mean) / np.bincount(
        data.items, entries.count
    ).clip(1)
    entries = entries._replace(mean=entries.mean - means[data.items])
    found = suspicions(data, entries, goal, order_within=None)
    return [
        each._replace(text=each.text.partition(" Give ")[0] + _PAIRED)
        for each in found
        if each.score < CLEARED
    ]


def open_doubts(found: Sequence[Suspicion], tests: int, delta: float) -> list[str]:
    """Those that still stand at this δ."""
    return [each.text for each in found if each.score < threshold(tests, delta, each.count)]


class _Judge:
    """The claims of the answer at a file's plain means, and what is left of them under some blocks."""

    def __init__(self, entries: Cells, questions: Questions) -> None:
        self.entries, self.questions, self.whole = entries, questions, entries.totals()
        self.gap, self.counts = questions.margins(self.whole.mean), questions.sides(self.whole.count)
        self.variance = questions.sides(self.whole.variance / self.whole.count).sum(axis=0)
        self.score = normal_score(self.gap, self.variance, self.counts.sum(axis=0) - 2)

    def in_order(self, order: np.ndarray, finest: int, within: np.ndarray | int = 0) -> list[Suspicion]:
        """For numbers, cut into a few stretches and into many. Those that follow from the outcomes explain nothing."""
        ranks, entries = np.unique(order, return_inverse=True)[1], self.entries
        place = np.argsort(entries.arm * len(ranks) + ranks, kind="stable")
        steps = np.diff(entries.mean[place])[np.diff(entries.arm[place]) == 0]
        if len(steps) > 8 * entries.size and ((steps >= 0).all() or (steps <= 0).all()):
            return []
        ranks = (np.bincount(ranks).cumsum() - np.bincount(ranks))[ranks] / len(ranks)
        few, many = (
            entries.merged((ranks * each).astype(int) + each * within)
            for each in (min(4 * entries.size, finest), finest)
        )
        found = [
            *self.weakened(few, is_ordered=True),
            *(each for each in self.weakened(many) if each.text == "block"),
        ]
        cleared = [Suspicion("cleared", CLEARED, 1)] * (few.effect() < EVIDENT)
        return sorted(found, key=lambda each: each.score) + cleared

    def weakened(
        self, cells: Cells, *, is_ordered: bool = False, is_telling: bool = False
    ) -> Iterator[Suspicion]:
        """The text is the kind: "block" or "cluster". A column that `is_telling` may not merely describe the arms."""
        questions, units = self.questions, self.questions.sides(cells.by_arm()).sum(axis=0)
        is_apart = np.ones(len(self.gap), bool)
        if questions.are_pairs:
            compared = cells.compared(questions)
            is_unequal = (compared.imbalance < EVIDENT) & (compared.overlap < 0.8)
            is_apart = compared.overlap < _APART
            with np.errstate(invalid="ignore"):
                spread = (compared.noise * questions.sides(self.whole.variance)).sum(axis=0) - self.variance
            is_biased = self.gap - compared.gap > 3.7 * np.sqrt(np.fmax(spread, self.variance))
            if (is_block := (is_unequal | is_biased) & ~is_apart).any():
                yield from self._least(
                    "block", is_block, cells.within(questions, compared, cells.additive()), compared.weight
                )
            yield from self._least(
                "cluster", *_varying(cells, questions, compared, ~is_apart), compared.effective
            )
            if is_telling:
                yield from self._least("block", is_apart & is_unequal, 0 * self.gap, units)
            is_apart &= compared.imbalance < 0.01
        if is_apart.any() and cells.effect() < (EVIDENT if is_ordered or not questions.are_pairs else 0.01):
            if is_ordered and questions.are_pairs:
                left = (self.gap - questions.sides(cells.swings()).sum(axis=0)).clip(0)
                yield from self._least(
                    "block", is_apart, normal_score(left, self.variance, self.counts.sum(axis=0) - 2), units
                )
            else:
                yield from self._least("cluster", is_apart, cells.between(questions), units)

    def _least(
        self, kind: str, among: np.ndarray, scores: np.ndarray, counts: np.ndarray
    ) -> Iterator[Suspicion]:
        among = among & (scores < self.score - _WEAKER) & (np.maximum(self.score, -scores) > 2)
        if among.any():
            claim = np.where(among, scores, np.inf).argmin()
            yield Suspicion(kind, float(scores[claim]), float(counts[claim]))


def _varying(
    cells: Cells, questions: Questions, compared: Compared, among: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The claims whose difference itself varies by block, as over seeds; and their scores over the blocks."""
    freedom, units = cells.by_arm(cells.count - 1), compared.effective - 1
    with np.errstate(all="ignore"):
        noise = (compared.noise * questions.sides(cells.by_arm(cells.squares) / freedom.clip(1))).sum(axis=0)
        ratio = compared.scatter / compared.weight / (compared.shared - 1) / noise
        p = special.fdtrc(compared.shared - 1, questions.sides(freedom).min(axis=0), ratio)
        scores = normal_score(compared.gap, compared.scatter / compared.weight / units, units)
    return among & (p < 10 * EVIDENT / len(p)), scores


def _told(what: str, kind: str, column: Column | None = None) -> str:
    if kind == "cleared":
        return (
            f"The outcomes depend on {what}, which was checked only for the file's own answer: sample more."
        )
    if column is None:
        return (
            f"The outcomes drift with {what}, which could explain the difference. Give --block row to compare the "
            "arms within stretches of rows, or --any-order if the order means nothing."
        )
    heading, ignore = column.heading, f"{flag('ignore', column.heading)} if"
    if kind == "cluster":
        return (
            f"Rows with one {column!r} are not independent, and there are too few of its values to be sure. Give "
            f"{flag('cluster', heading)} to count each as one outcome, or {ignore} they are all that you care about."
        )
    commonest = (
        f"{heading}={column.texts[np.bincount(column.codes).argmax()]}"
        if len(column.sample.texts) <= 6
        else ""
    )
    keep = f" {flag('where', commonest)} to keep only such rows," * bool(commonest)
    return (
        f"The arms differ in {column!r}, which could explain the difference. Give {flag('block', heading)} to compare "
        f"them at equal values of it,{keep} or {ignore} it is itself a result of the arm."
    )


def _order(column: Column) -> np.ndarray | None:
    """A number for each row, that puts a column of numbers or of times in order."""
    import pandas

    if column.kind not in ("number", "date"):
        return None
    cells = column.cells if column.seldom_repeats else pandas.Series(column.texts)
    if column.kind == "number":
        cells = cells.str.replace(",", ".") if "," in "".join(column.sample.texts[:200]) else cells
        order = pandas.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    else:
        times = pandas.to_datetime(cells, errors="coerce", format="ISO8601", utc=True)
        order = (times - times.min()).dt.total_seconds().to_numpy(float, na_value=np.nan)
    if np.isnan(order).mean() > 0.5:  # times in another form are taken to come in order
        return column.levels if column.kind == "date" else None
    return np.nan_to_num(order if column.seldom_repeats else order[column.codes], nan=-np.inf)


def _finest(data: Outcomes) -> int:
    """The most stretches that leave each enough rows of every arm."""
    rows = len(np.unique(data.unread.rows)) if data.counts.max(initial=0) > 1 else len(data.arms)
    return int(
        np.clip(rows // max(2 * len(data.names), 16 if data.counts.max(initial=0) == 1 else 0), 2, 4096)
    )


def _stretches(order: np.ndarray, count: int) -> np.ndarray:
    return np.searchsorted(np.sort(order), order) * count // len(order)
