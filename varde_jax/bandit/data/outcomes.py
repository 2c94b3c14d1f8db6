"""Reading a CSV file of outcomes. `docs/real-data.md` describes the layouts."""

import csv
import io
import itertools
import os
import unicodedata
import warnings
from collections.abc import Mapping
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from varde_jax.bandit.data.header import Header, Wanted, find_header, fold
from varde_jax.bandit.data.numerals import is_number, read_numbers
from varde_jax.bandit.live.standings import Totals
from varde_jax.core import checks

MOST_OUTCOMES = 2 * 10**9
"""The most outcomes that a file may count, so that int32 can number them."""

_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


class Outcomes(NamedTuple):
    """What a file holds: entry i says that arm `arms[i]` gave `values[i]`, `counts[i]` times.

    Attributes:
        names: The arms, in order of first appearance.
        pending: For each arm, its rows with no outcome yet, where those are allowed.
    """

    names: tuple[str, ...]
    arms: np.ndarray
    values: np.ndarray
    counts: np.ndarray
    pending: np.ndarray

    def moments(self) -> Totals:
        """Each arm's moments. An arm with no outcomes has zeros."""

        def total(terms: np.ndarray | int) -> np.ndarray:
            return np.bincount(self.arms, self.counts * terms, len(self.names))

        # Sums about one of the arm's own values keep their digits, and leave a constant arm exactly so.
        count, anchor = total(1), np.zeros(len(self.names))
        anchor[self.arms] = self.values
        offsets = self.values - anchor[self.arms]
        shift = total(offsets) / np.maximum(count, 1)
        deviations = offsets - shift[self.arms]
        squares = deviations**2
        return Totals(count.astype(np.int64), anchor + shift, total(squares), total(squares * deviations))


def read_outcomes(
    path: str | os.PathLike[str],
    *,
    arm: str | None = None,
    outcome: str | None = None,
    count: str | None = None,
    values: Mapping[str, float] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    pending: bool = False,
) -> Outcomes:
    """Read a file. With `pending`, an empty outcome is one still awaited. The rest is as in `from_csv`."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be the path of a CSV file, got {type(path).__name__}")
    for name, heading in (("arm", arm), ("outcome", outcome), ("count", count)):
        if heading is not None and not (isinstance(heading, str) and heading.strip()):
            raise ValueError(f"{name} must be the heading of a column, got {heading!r}")
    if delimiter is not None and not (isinstance(delimiter, str) and len(delimiter) == 1):
        raise ValueError(f"delimiter must be one character, got {delimiter!r}")
    if decimal is not None:
        checks.choice("decimal", decimal, (".", ","))
    worth = _check_values(values)
    if worth and count and not outcome:
        raise ValueError("count goes with a column of outcomes: with values, name that column too")
    wanted = Wanted(arm, outcome, count, [] if outcome else list(worth))
    try:
        text = _decode(Path(path), encoding)
        header = find_header(text, wanted, delimiter)
        return _parse(header, *_cells(text, header), worth, decimal, pending)
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None


def clean_name(name: str) -> str:
    """An arm's name without stray spaces, and with its accents in one form."""
    return unicodedata.normalize("NFC", name.strip())


def _check_values(values: Mapping[str, float] | None) -> dict[str, float]:
    if values is None:
        return {}
    if not isinstance(values, Mapping) or not values or not all(isinstance(key, str) for key in values):
        raise ValueError(f'values must map names to numbers, as in {{"no": 0, "yes": 1}}, got {values!r}')
    if len(set(map(fold, values))) < len(values):
        raise ValueError(f"the names in values must differ by more than case and spacing, got {list(values)}")
    return {key: checks.number(f"values[{key!r}]", value) for key, value in values.items()}


def _decode(path: Path, encoding: str) -> str:
    data = path.read_bytes()
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise ValueError(
            f"the file is not {encoding} text: save it as CSV in UTF-8, or set the encoding option, "
            "for example to cp1252 or utf-16"
        ) from None
    except (LookupError, TypeError):
        raise ValueError(f"encoding must name a text encoding, such as cp1252, got {encoding!r}") from None


def _cells(text: str, header: Header) -> tuple[list[int], list[list[str]]]:
    """The numbers of the rows that hold data, and their cells in each column that is read."""
    columns = _columns(header)
    lines = itertools.islice(io.StringIO(text, newline=""), header.lines, None)
    # Strict, or a quote that is never closed would swallow the rows after it.
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    pick, width, row = itemgetter(*columns), len(header.headings), header.row
    rows: list[int] = []
    picked: list[str] = []
    try:
        for row, cells in enumerate(reader, header.row + 1):
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    advice = ": a name or number with a comma needs quotes" * (header.delimiter == ",")
                    raise ValueError(f"row {row} has more cells than the header's {width}{advice}")
                cells += [""] * (width - len(cells))
            if cells[header.arm].strip():
                rows.append(row)
                picked += pick(cells)
            elif "".join(cells).strip():
                raise ValueError(f"row {row}: {header.headings[header.arm]!r} is empty")
    except csv.Error as error:
        raise ValueError(f"row {row + 1} is not valid CSV ({error}): check its quotes") from None
    return rows, [list(map(str.strip, picked[index :: len(columns)])) for index in range(len(columns))]


def _columns(header: Header) -> list[int]:
    return [header.arm, *([] if header.outcome is None else [header.outcome]), *header.counts]


def _parse(
    header: Header,
    rows: list[int],
    cells: list[list[str]],
    worth: dict[str, float],
    decimal: str | None,
    allow_pending: bool,
) -> Outcomes:
    headings = [header.headings[column] for column in _columns(header)]
    names, arms = _number_arms(cells[0], rows)
    pending = np.zeros(len(names), np.int64)
    if allow_pending and header.outcome is not None and not header.counts:
        known = np.array([cell not in ("", "NA") for cell in cells[1]], bool)
        pending, arms = np.bincount(arms[~known], minlength=len(names)), arms[known]
        rows, cells = list(itertools.compress(rows, known)), [[], list(itertools.compress(cells[1], known))]

    labelled = bool(worth) and header.outcome is not None
    first = 2 if labelled else 1

    def place(index: int) -> str:
        return f"row {rows[index % len(rows)]}: {headings[first + index // len(rows)]!r}"

    if not worth and rows and cells[1][0][-1:] not in ("", "%") and not any(map(is_number, cells[1])):
        raise ValueError(
            f"{place(0)} is {cells[1][0][:60]!r}, which is not a number: to read words, name their column with the "
            "outcome option, and say what each is worth with the values option"
        )
    texts = list(itertools.chain.from_iterable(cells[first:]))
    numbers = read_numbers(texts, place, decimal=decimal, usual="." if header.delimiter == "," else None)
    counted = len(texts) - len(header.counts) * len(rows)
    counts = numbers[counted:] if header.counts else np.ones(len(rows))
    for index in np.flatnonzero((counts < 0) | (counts % 1 != 0))[:1] + counted:
        raise ValueError(f"{place(index)} is {texts[index]!r}, but a count is a whole number, 0 or more")
    if counts.sum() > MOST_OUTCOMES:
        raise ValueError(f"the file counts {counts.sum():,.0f} outcomes, and the limit is {MOST_OUTCOMES:,}")

    if header.outcome is None:
        arms, values = np.tile(arms, len(worth)), np.repeat(list(worth.values()), len(rows))
    else:
        values = _look_up(cells[1], worth, rows, headings[1]) if labelled else numbers[:counted]
    seen = counts > 0
    return Outcomes(names, arms[seen], values[seen], counts[seen].astype(np.int64), pending)


def _number_arms(cells: list[str], rows: list[int]) -> tuple[tuple[str, ...], np.ndarray]:
    """The distinct names, and each row's place among them."""
    places: dict[str, int] = {}
    by_cell = {cell: places.setdefault(clean_name(cell), len(places)) for cell in dict.fromkeys(cells)}
    if cells and fold(cells[-1]).rstrip(":") in _SUMMARIES and cells.count(cells[-1]) == 1:
        raise ValueError(
            f"row {rows[-1]}: {cells[-1]!r} looks like a summary of the rows above: delete it or, if it is an arm, "
            "move it up"
        )
    spellings: dict[str, str] = {}
    for name in places:
        if (other := spellings.setdefault(" ".join(name.casefold().split()), name)) != name:
            warnings.warn(
                f"{other!r} and {name!r} differ only in case or spacing, and are read as two arms",
                stacklevel=5,
            )
            break
    return tuple(places), np.fromiter(map(by_cell.__getitem__, cells), np.int64, len(cells))


def _look_up(labels: list[str], worth: dict[str, float], rows: list[int], heading: str) -> np.ndarray:
    folded = {fold(label): value for label, value in worth.items()}
    for label in dict.fromkeys(labels):
        if fold(label) not in folded:
            problem = f"{label!r}, which is not among the values {', '.join(worth)}" if label else "empty"
            raise ValueError(f"row {rows[labels.index(label)]}: {heading!r} is {problem}")
    by_label = {label: folded[fold(label)] for label in set(labels)}
    return np.array([by_label[label] for label in labels], float)
