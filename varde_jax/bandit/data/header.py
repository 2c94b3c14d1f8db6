"""Finding the header of an outcome file, and with it the delimiter and the columns to read."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from varde_jax.bandit.data.numerals import is_number
from varde_jax.core import checks

DELIMITERS = (",", ";", "\t", "|")
ARM_HEADINGS = ("arm", "variant", "treatment", "option", "alternative", "group", "name")
OUTCOME_HEADINGS = ("outcome", "reward", "result", "score", "value")
COUNT_HEADINGS = ("count", "counts", "frequency", "freq")
_DOUBTFUL_COUNTS = ("n", "num", "total")
"""Headings that may count a row's outcome, or may as well number the rows."""
_ROWS_SEARCHED = 100


class Wanted(NamedTuple):
    """The headings that the user named. `tallies` are those of columns that each count one outcome."""

    arm: str | None
    outcome: str | None
    count: str | None  # type: ignore[assignment]
    tallies: Sequence[str]


class Header(NamedTuple):
    """A file's header.

    Attributes:
        row: Its row, from 1, as a spreadsheet counts.
        lines: The lines of text up to its end.
        headings: Its cells, up to the last that is not empty.
        arm: The column of arms.
        outcome: The column of outcomes, unless there are tallies.
        counts: The tallies, or else the column that says how often each row's outcome occurred, if any.
    """

    delimiter: str
    row: int
    lines: int
    headings: list[str]
    arm: int
    outcome: int | None
    counts: list[int]


class _Row(NamedTuple):
    delimiter: str
    row: int
    lines: int
    cells: list[str]


def fold(text: str) -> str:
    """`text` without what people vary freely in a heading: case, spacing, and `_` or `-` for a space."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(re.sub(r"_|(?<=\w)-(?=\w)", " ", text).split())


def find_header(text: str, wanted: Wanted, delimiter: str | None) -> Header:
    """The row near the top that best names the wanted columns. Rows above it, such as a title, are skipped."""
    rows = [row for each in ([delimiter] if delimiter else DELIMITERS) for row in _top_rows(text, each)]
    if not rows:
        raise ValueError("the file is empty: it needs a header, such as arm,outcome")
    rows = _without_decimal_commas(rows, wanted)
    rows.sort(key=lambda row: (-_known_headings(row.cells, wanted), row.lines))
    for row in rows:
        alike = [
            other for other in rows if (other.delimiter, len(other.cells)) == (row.delimiter, len(row.cells))
        ]
        # A row such as `treatment,NA` must not pass for a header, or the data above it would be lost.
        within_table = any(
            other.row == row.row - 1 or (other.row < row.row and any(map(is_number, other.cells)))
            for other in alike
        )
        if within_table and _known_headings(row.cells, wanted) < 1 + (len(wanted.tallies) or 1):
            continue
        if header := _columns(row, [other.cells for other in alike if other.row > row.row], wanted):
            return header
    likeliest = max(rows, key=lambda row: (_known_headings(row.cells, wanted), len(row.cells)))
    raise ValueError(_what_is_missing(likeliest, wanted))


def _without_decimal_commas(rows: list[_Row], wanted: Wanted) -> list[_Row]:
    """Where another delimiter splits most rows, commas are text, unless they give the better headings."""
    for delimiter in DELIMITERS[1:]:
        own = [row for row in rows if row.delimiter == delimiter]
        if 2 * sum(len(row.cells) > 1 for row in own) > len(own):
            known = max(_known_headings(row.cells, wanted) for row in own)
            rows = [row for row in rows if row.delimiter != "," or _known_headings(row.cells, wanted) > known]
    return rows


def _top_rows(text: str, delimiter: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text[: 2**20], newline=""), delimiter=delimiter, skipinitialspace=True)
    filled = ((row, cells) for row, cells in enumerate(reader, 1) if "".join(cells).strip())
    with suppress(csv.Error):  # under the right delimiter, reading the rows reports it
        for row, cells in itertools.islice(filled, _ROWS_SEARCHED):
            cells = [cell.strip() for cell in cells]
            while not cells[-1]:
                cells.pop()
            yield _Row(delimiter, row, reader.line_num, cells)


def _known_headings(cells: list[str], wanted: Wanted) -> int:
    """How many of the wanted columns a row names."""
    folded = set(map(fold, cells))
    roles: list[Sequence[str]] = [[wanted.arm] if wanted.arm else ARM_HEADINGS]
    roles += [[tally] for tally in wanted.tallies] or [
        [wanted.outcome] if wanted.outcome else OUTCOME_HEADINGS
    ]
    return sum(not folded.isdisjoint(map(fold, headings)) for headings in roles)


def _columns(row: _Row, below: list[list[str]], wanted: Wanted) -> Header | None:
    """The header that a row makes, if it says or leaves no doubt which column is which."""
    free = {index: fold(cell) for index, cell in enumerate(row.cells) if cell}

    def take(headings: Sequence[str], role: str) -> int | None:
        matches = [index for index, heading in free.items() if heading in map(fold, headings)]
        # The plain names `arm`, `outcome` and `count` outrank their synonyms.
        matches = [index for index in matches if free[index] == role] or matches
        if len(matches) > 1:
            first, second = (f"{index + 1} ({row.cells[index]!r})" for index in matches[:2])
            advice = "rename one" if free[matches[0]] == free[matches[1]] else f"set the {role} option"
            raise ValueError(
                f"row {row.row}: columns {first} and {second} could both be the {role}: {advice}"
            )
        if not matches:
            return None
        del free[matches[0]]
        return matches[0]

    named = [(tally, "count") for tally in wanted.tallies]
    named += [(wanted.count, "count")] if wanted.count else []
    counts = [take([heading], role) for heading, role in named]
    arm = take([wanted.arm], "arm") if wanted.arm else None
    outcome = take([wanted.outcome], "outcome") if wanted.outcome else None
    if None in counts or (wanted.arm and arm is None) or (wanted.outcome and outcome is None):
        return None
    if arm is None:
        arm = take(ARM_HEADINGS, "arm")
    if outcome is None and not wanted.tallies:
        outcome = take(OUTCOME_HEADINGS, "outcome")
    if outcome is not None and not counts and (count := take(COUNT_HEADINGS, "count")) is not None:
        counts = [count]

    left = list(free)
    lacks_outcome = outcome is None and not wanted.tallies
    if any(is_number(row.cells[index]) for index in left) and (arm is None or lacks_outcome):
        return None
    if arm is None and lacks_outcome and len(left) == 2:
        numeric = [
            index for index in left if 2 * sum(is_number(cells[index]) for cells in below) > len(below)
        ]
        if len(numeric) == 1:
            outcome, arm = numeric[0], sum(left) - numeric[0]
    elif arm is None and not lacks_outcome and len(left) == 1:
        arm = left[0]
    elif arm is not None and lacks_outcome and len(left) == 1:
        outcome = left[0]
    if arm is None or (outcome is None and not wanted.tallies):
        return None
    for index, heading in free.items():
        if heading in _DOUBTFUL_COUNTS and not counts and index not in (arm, outcome):
            raise ValueError(
                f"row {row.row}: column {index + 1} ({row.cells[index]!r}) may say how often each outcome occurred: "
                "name it with the count option, or rename it if it does not"
            )
    columns = [column for column in counts if column is not None]
    return Header(row.delimiter, row.row, row.lines, row.cells, arm, outcome, columns)


def _what_is_missing(row: _Row, wanted: Wanted) -> str:
    shown = ", ".join(repr(cell[:30]) for cell in row.cells[:12]) + ", ..." * (len(row.cells) > 12)
    if len(row.cells) < 2:
        return (
            f"no row near the top has two columns (row {row.row} is {shown}): separate an arm from its outcome by "
            "a comma, semicolon or tab, or set the delimiter option"
        )
    for heading in filter(None, (wanted.arm, wanted.outcome, wanted.count, *wanted.tallies)):
        if fold(heading) not in map(fold, row.cells):
            hint = f" (did you mean {close!r}?)" if (close := checks.nearest(heading, row.cells)) else ""
            return f"there is no column {heading!r}{hint}: row {row.row} has {shown}"
    if any(map(is_number, row.cells)) and not _known_headings(row.cells, wanted):
        return f"the file has no header (row {row.row} is {shown}): add one, such as arm,outcome"
    return (
        f"cannot tell which of the columns {shown} (row {row.row}) hold the arm and the outcome: name them with the "
        "arm and outcome options or, if columns count outcomes, say what each is worth with the values option. "
        "A column for each arm is not read: give each outcome a row"
    )
