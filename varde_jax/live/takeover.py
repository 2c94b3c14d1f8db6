"""From a file's outcomes to the record of a live experiment."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from varde_jax.bandit.goals import Goal
from varde_jax.bandit.replay import directed
from varde_jax.core import checks
from varde_jax.data.model import Outcomes, Reading
from varde_jax.data.outcomes import read_outcomes
from varde_jax.live import columns
from varde_jax.live.arguments import require_within
from varde_jax.live.drift import look
from varde_jax.live.questions import Questions
from varde_jax.live.record import Record
from varde_jax.live.structure import Structure
from varde_jax.live.tails import sizes_of
from varde_jax.live.timeline import Timeline


def read_file(
    path: object,
    better: str | None,
    goal: Goal | None,
    block: str | Iterable[str] | None = (),
    cluster: str | Iterable[str] | None = (),
    bounds: tuple[float, float] | None = None,
    **reading: Any,
) -> tuple[Outcomes, list[str]]:
    """A file's outcomes, with each cluster's made one, and the headings of its blocks."""
    block, cluster = checks.items("block", block or ()), checks.items("cluster", cluster or ())
    named = [*cluster, *(each for each in block if each != columns.ROW)]
    reading["ignore"] = [*checks.items("ignore", reading.get("ignore") or ()), *named]
    data = directed(read_outcomes(path, **reading), better, goal)
    require_within(bounds, data.values)
    return columns.clustered(data, cluster) if cluster else data, block


def factors_of(data: Outcomes, added: list[str]) -> Structure:
    """Every combination of the file's levels, and of those of the `added` arms."""
    if not data.factors:
        raise ValueError(
            "factorial needs two or more columns that together name an arm: give each with --arm"
        )
    levels = {heading: dict.fromkeys(each) for heading, each in data.factors.items()}
    for name in added:
        if len(parts := name.split("/")) != len(levels):
            raise ValueError(
                f"an added arm must have a level for each of {list(levels)}, joined by /, got {name!r}"
            )
        for known, part in zip(levels.values(), parts, strict=True):
            known[part.strip()] = None
    return Structure.of_factors(levels)


def take_over(record: Record, data: Outcomes, block: list[str], *, has_order: bool) -> Reading:
    """Give a new record the file's outcomes, whose arms come first among its own, and say how they were read."""
    for column, known in zip((*record.totals, record.pending), (*data.moments(), data.pending), strict=True):
        column[: len(known)] = known
    record.binary, record.sizes = data.reading.is_binary, sizes_of(data)
    record.counts_successes = "successes" in data.reading.columns or "trials" in data.reading.columns
    record.history, record.orderly = None, False
    if not len(data.arms):
        return data.reading

    headings, entries = block or columns.time_of(data), columns.entries_of(data, len(data.names))
    cells = entries.merged(blocks := columns.blocks_of(data, headings))
    record.timeline = Timeline.of(
        cells._replace(mean=record.sign * cells.mean), record.names, ", ".join(map(repr, headings))
    )
    record.timeline.drifts = bool(block) and bool(blocks.any())
    look(record)
    if record.timeline.drifts:  # the other columns are asked only what the blocks leave over
        entries = entries.less(blocks)
    others = data.unread._replace(
        columns=[each for each in data.unread.columns if each.heading not in headings]
    )
    if headings and len(np.unique(data.unread.rows)) == len(cells.arm) < data.counts.sum():
        has_order = False  # each row sums up an arm's whole block
    within = blocks * record.timeline.drifts if has_order and columns.ROW not in headings else None
    record.suspicions = columns.suspicions(
        replace(data, unread=others),
        entries,
        record.goal,
        order_within=within,
    )
    if record.suspicions:
        record.judged = Questions.of(record.goal, entries.totals().mean).leaders(data.names)
    unread = tuple(each for each in data.reading.unread if each not in headings)
    return (
        replace(data.reading, columns=data.reading.columns | {"block": tuple(headings)}, unread=unread)
        if headings
        else data.reading
    )
