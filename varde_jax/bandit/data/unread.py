"""What the columns that are not read may show: that rows should not be pooled, or could be paired."""

import numpy as np

from varde_jax.bandit.data import words
from varde_jax.bandit.data.doubt import Doubt, flag
from varde_jax.bandit.data.layout import MANY, Layout, holds_items
from varde_jax.bandit.data.sheet import Sheet, groups


def refuse_pooling(layout: Layout, sheet: Sheet, values: np.ndarray) -> None:
    """Refuse to pool rows that seem to measure different things. `values` has an outcome for each row."""
    for column in layout.others:
        if (
            not (column.kind == "text" or column.is_headed(words.METRICS))
            or column.seldom_repeats
            or not 1 < len(column.texts) <= MANY
        ):
            continue
        is_named = column.is_headed(words.METRICS) or 2 * sum(
            words.says(text, words.MEASURES) for text in column.texts
        ) > len(column.texts)
        sizes = [abs(values[(column.codes == code) & ~np.isnan(values)]) for code in range(len(column.texts))]
        ranges = np.array(
            [(each.min(), each.max()) for each in sizes if each.any() and len(each) > 1]
        ).reshape(-1, 2)
        is_apart = (
            len(ranges) > 1 and ranges[:, 0].max() > 10 * ranges[:, 1].min() and not holds_items(column)
        )
        # A column that only describes the arms, as a model's size does, pools nothing.
        splits_arms = groups([*layout.arms, column], len(sheet)).max() > groups(layout.arms, len(sheet)).max()
        if (is_named or is_apart) and splits_arms:
            readings = {flag("where", f"{column.heading}={text}"): "" for text in column.texts[:6]}
            raise Doubt(
                f"{column!r} seems to tell different measures apart",
                readings | {flag("ignore", column.heading): "to pool them"},
            )


def items_of(layout: Layout, sheet: Sheet) -> str | None:
    """What `pair` could be, if the arms seem to have answered the same items."""
    if layout.columns:
        labels = [each.heading for each in layout.others if holds_items(each) or each.kind == "text"]
        return "column" if layout.arms else next(iter(labels), "row")
    arms = groups(layout.arms, len(sheet))
    for column in layout.others if layout.roles.keys() == {"outcome"} and len(sheet) else ():
        if column.seldom_repeats and column.cells.is_unique:
            continue
        if column.kind == "text" or (holds_items(column) and not column.is_unnamed):
            cells = groups([*layout.arms, column], len(sheet)).max() + 1
            is_single = cells == len(sheet) or (column.says(words.ITEMS) and len(column.texts) >= 5)
            if (
                is_single
                and len(column.texts) > 2
                and cells >= max(1.5, 0.5 * (arms.max() + 1)) * len(column.texts)
            ):
                return column.heading
    return None
