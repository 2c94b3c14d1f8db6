"""Finding the header among a file's first rows, and with it the delimiter. Rows above it, such as a title, are skipped."""

import statistics
from typing import NamedTuple

from varde_jax.bandit.data import words
from varde_jax.bandit.data.numerals import is_amount
from varde_jax.bandit.data.options import Options
from varde_jax.bandit.data.sheet import listed

DELIMITERS = ",", ";", "\t", "|"
ROWS_SEARCHED = 100

_ROLES = words.ARMS, words.OUTCOMES | words.MEANS | words.SUCCESSES, words.ITEMS | words.DATES


class Header(NamedTuple):
    """A row, numbered from 1, and its cells up to the last that is not empty."""

    delimiter: str
    row: int
    cells: list[str]


def find(tops: dict[str, list[list[str]]], options: Options, least: int) -> Header:
    """The row that is most like a header of at least `least` columns, given the first rows under each delimiter."""
    rows = [
        Header(delimiter, row, cells[: max(place for place, cell in enumerate(cells, 1) if cell)])
        for delimiter, top in tops.items()
        for row, cells in enumerate(top, 1)
        if any(cells)
    ]
    if not rows:
        raise ValueError("the file is empty: it needs a header, such as arm,outcome")

    def known(row: Header) -> int:
        """How many of the headings that the user gave, and of the usual kinds of column, a row names."""
        folded = set(map(words.fold, row.cells))
        return max(len(folded & options.headings), sum(not folded.isdisjoint(role) for role in _ROLES))

    for delimiter in DELIMITERS[
        1:
    ]:  # where one splits most rows, commas are text, unless they give the better headings
        own = [row for row in rows if row.delimiter == delimiter]
        if 2 * sum(len(row.cells) > 1 for row in own) > len(own):
            rows = [row for row in rows if row.delimiter != "," or known(row) > max(map(known, own))]

    def spans(row: Header) -> bool:
        """Whether it is as wide as most rows below it."""
        below = [
            len(other.cells) for other in rows if other.delimiter == row.delimiter and other.row > row.row
        ]
        return sum(map(bool, row.cells)) + 2 > len(row.cells) >= statistics.median_low(below or [0])

    def may_be(row: Header) -> bool:
        if known(row) > 1:
            return True
        # A row such as `treatment,NA` must not pass for a header, or the data above it would be lost.
        alike = (
            other for other in rows if (other.delimiter, len(other.cells)) == (row.delimiter, len(row.cells))
        )
        is_within = any(
            (other.row == row.row - 1 and other.cells.count("") <= row.cells.count(""))
            or (other.row < row.row and any(map(is_amount, other.cells)))
            for other in alike
        )
        names_items = (
            not row.cells[0]
            or words.fold(row.cells[0]) in _ROLES[2]
            or options.headings & set(map(words.fold, row.cells))
        )
        return (
            len(row.cells) >= least
            and not is_within
            and bool(names_items or not any(map(is_amount, row.cells)))
        )

    if candidates := list(filter(may_be, rows)):
        return max(
            candidates,
            key=lambda row: (
                known(row) > 1,
                len(row.cells) > 1 and spans(row),
                known(row),
                -row.row,
                len(row.cells),
            ),
        )
    widest = max(rows, key=lambda row: len(row.cells))
    if len(widest.cells) < least:
        raise ValueError(
            f"no row near the top has two columns (row {widest.row} is {listed(widest.cells)}): separate an arm from "
            "its outcome by a comma, semicolon or tab, or set the delimiter option"
        )
    raise ValueError(
        f"the file has no header (row {widest.row} is {listed(widest.cells)}): add one, such as arm,outcome"
    )
