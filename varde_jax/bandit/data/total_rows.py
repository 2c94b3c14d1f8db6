"""Rows that only sum up others, and would count their outcomes twice."""

import numpy as np

from varde_jax.bandit.data import words
from varde_jax.bandit.data.doubt import Doubt, flag
from varde_jax.bandit.data.layout import Layout
from varde_jax.bandit.data.sheet import Column, Sheet

_LAST = 1000
"""Of a long column of ids, only so many last cells are looked at."""


def totals_in(sheet: Sheet, layout: Layout) -> np.ndarray:
    """A mask of the rows that are labelled as totals and add up. One that is so labelled and does not is refused."""
    found, measured = np.zeros(len(sheet), bool), [*layout.columns, *layout.tallies]
    measured += [column for role, column in layout.roles.items() if role != "pair"]
    labels = [*layout.arms, *(each for each in sheet.columns[:4] if each not in (*measured, *layout.arms))]
    counts = [
        each
        for each in layout.others
        if each.is_headed(words.COUNTS | words.FREQUENCIES | words.SIZES | words.TRIALS)
    ]
    numeric = [each for each in measured + counts if each.kind == "number"]
    for column in labels:
        texts = list(
            filter(
                _is_summary,
                (Column("", column.cells.iloc[-_LAST:]) if column.seldom_repeats else column).texts,
            )
        )
        is_marked = column.rows_where(set(texts).__contains__) if texts else found
        for text in texts:
            rows, rest = column.rows_where(text.__eq__) & ~found, ~is_marked & ~found
            if not rows.any() or not rest.any():
                continue
            # A spreadsheet labels a group's subtotal with its name.
            own = column.rows_where(text.rpartition(" ")[0].__eq__) & rest
            sums, means = _match(sheet, numeric, rows, own if " " in text and own.any() else rest)
            is_single, is_last = rows.sum() == 1, not rest[np.argmax(rows) :].any()
            if column in layout.arms:
                is_lone = is_single and np.unique(column.codes[rest], return_counts=True)[1].min() > 1
                adds_up, is_doubtful = (
                    sums or (means and is_single),
                    means or is_lone or (is_single and is_last),
                )
            else:
                adds_up = sums or (
                    bool(layout.columns) and is_single and (means or is_last or _is_total(text))
                )
                is_doubtful = is_last and column.kind != "text"
            if adds_up:
                found |= rows
            elif is_doubtful or _is_total(text):
                without = flag("without", f"{column.heading}={text}")
                cause = f"{sheet.place(int(np.argmax(rows)))}: {text!r} looks like a summary of other rows"
                raise Doubt(cause, {without: "to leave it out", "--keep-totals": "if it is none"})
    if layout.columns and not layout.arms and len(sheet) > 3 and not found.any():  # whose sums need no label
        values = np.nan_to_num(_numbers(sheet, layout.columns))
        found[-1] = (
            np.allclose(values[:, -1], values[:, :-1].sum(axis=1))
            and (values[:, -1] > values[:, :-1].max(axis=1)).all()
        )
    return found


def _match(sheet: Sheet, columns: list[Column], rows: np.ndarray, rest: np.ndarray) -> tuple[bool, bool]:
    """Whether in some column the `rows` have the sum of the `rest`, and whether in some they have their mean."""
    sums = means = False
    for column in columns:
        values = _numbers(sheet, [column])[0]
        own, others = (each[~np.isnan(each)] for each in (values[rows], values[rest]))
        if own.any() and len(others) > len(own):
            # Cells of 0 and 1 have equal sums by chance, and a row of an arm is no larger than all the others.
            sums |= bool(
                np.isclose(own.sum(), others.sum(), rtol=1e-6) and abs(own).max() > abs(others).max()
            )
            means |= bool(
                abs(own.mean() - others.mean()) <= 0.002 * np.ptp(others) + 5e-4 * abs(others.mean())
            )
    return sums, means


def _numbers(sheet: Sheet, columns: list[Column]) -> np.ndarray:
    """A cell that is no number is for the layout's reader to report, once the totals are gone."""
    try:
        return sheet.numbers(
            columns, [each for each in columns if each.says(words.COUNTS | words.SIZES | words.TRIALS)]
        )
    except ValueError:
        return np.full((len(columns), len(sheet)), np.nan)


def _is_total(text: str) -> bool:
    label = words.fold(text).strip(":() ")
    return label in words.TOTALS or label.endswith(" total") or label.startswith("total ")


def _is_summary(text: str) -> bool:
    label = text.casefold().strip(":() ")
    return label in words.SUMMARIES or label.startswith("all ") or ("total" in label and _is_total(text))
