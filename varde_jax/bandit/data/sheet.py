"""A table of text, whatever file it came from."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from varde_jax.bandit.data import words
from varde_jax.bandit.data.numerals import is_amount, read_numbers
from varde_jax.core import checks

if TYPE_CHECKING:
    import pandas

_SAMPLED = 200
"""The distinct cells by which a column's kind is judged."""


@dataclass(frozen=True, eq=False)
class Column:
    """A column. Its work is done on its distinct cells, once they are asked for.

    Attributes:
        heading: As written, or "column 3" if there is none.
        cells: Its values, as pandas holds them.
    """

    heading: str
    cells: "pandas.Series"
    is_unnamed: bool = False

    @functools.cached_property
    def _factorized(self) -> tuple[np.ndarray, list[str]]:
        import pandas

        cells = self.cells
        if cells.dtype == object and pandas.api.types.infer_dtype(cells) != "string":  # True would equal 1
            cells = cells.map(_text)
        codes, distinct = pandas.factorize(cells, use_na_sentinel=False)
        values = np.asarray(distinct) if distinct.dtype == np.float32 else distinct.tolist()
        again, texts = pandas.factorize(np.array([_text(value).strip() for value in values], object))
        return again[codes], texts.tolist()

    @property
    def codes(self) -> np.ndarray:
        """For each row, its place in `texts`."""
        return self._factorized[0]

    @property
    def texts(self) -> list[str]:
        """The distinct cells without stray spaces, in order of first appearance."""
        return self._factorized[1]

    @functools.cached_property
    def kind(self) -> Literal["empty", "date", "number", "text"]:
        """What most of its first cells are."""
        top = (
            self
            if len(self.cells) <= 50 * _SAMPLED
            else Column("", self.cells.iloc[:: len(self.cells) // (50 * _SAMPLED)])
        )
        texts = [text for text in top.texts[:_SAMPLED] if text.casefold() not in words.MISSING]
        if not texts:
            return "empty"
        if 2 * sum(map(words.is_date, texts)) > len(texts):
            return "date"
        return "number" if 2 * sum(map(is_amount, texts)) > len(texts) else "text"

    def says(self, vocabulary: frozenset[str]) -> bool:
        """As `words.says`, of its heading."""
        return not self.is_unnamed and words.says(self.heading, vocabulary)

    def is_headed(self, vocabulary: Iterable[str]) -> bool:
        """Whether its whole heading is one of these."""
        return words.fold(self.heading) in vocabulary

    def rows_where(self, holds: Callable[[str], bool]) -> np.ndarray:
        """A mask of the rows whose cell passes a test."""
        return np.fromiter(map(holds, self.texts), bool, len(self.texts))[self.codes]

    def __repr__(self) -> str:
        return repr(self.heading)


@dataclass(frozen=True, eq=False)
class Sheet:
    """The rows of one or more files.

    Attributes:
        rows: The number of each in its file, as a spreadsheet counts.
        files: The place of each row's file among `file_names`, which are empty if there is only one.
        decimal: The decimal mark that the user gave.
        usual_decimal: The mark to assume if no number shows one, or None to refuse.
    """

    columns: list[Column]
    rows: np.ndarray
    files: np.ndarray
    file_names: Sequence[str]
    decimal: str | None
    usual_decimal: str | None

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, row: int) -> str:
        """Where a row stands, for a message."""
        return f"row {self.rows[row]}" + (
            f" of {self.file_names[self.files[row]]}" if self.file_names else ""
        )

    def find(self, heading: str) -> Column:
        """The column with this heading, in any case and spacing."""
        matches = [each for each in self.columns if each.heading == heading]
        matches = matches or [each for each in self.columns if each.is_headed([words.fold(heading)])]
        if not matches:
            headings = [each.heading for each in self.columns]
            hint = f" (did you mean {close!r}?)" if (close := checks.nearest(heading, headings)) else ""
            raise ValueError(f"there is no column {heading!r}{hint}: the columns are {listed(headings)}")
        if len(matches) > 1:
            first, second = (f"{self.columns.index(each) + 1} ({each!r})" for each in matches[:2])
            raise ValueError(f"columns {first} and {second} have one heading: rename one")
        return matches[0]

    def only(self, kept: np.ndarray) -> "Sheet":
        """The sheet of the rows that a mask marks."""
        if kept.all():
            return self
        columns = [Column(each.heading, each.cells[kept], each.is_unnamed) for each in self.columns]
        return Sheet(
            columns, self.rows[kept], self.files[kept], self.file_names, self.decimal, self.usual_decimal
        )

    def numbers(self, columns: Sequence[Column], whole: Sequence[Column] = ()) -> np.ndarray:
        """The cells of some columns as numbers [columns, rows], and NaN where they are missing.

        The columns must agree on their decimal mark. Those that are `whole` hold counts.
        """
        starts = np.cumsum([0, *(len(each.texts) for each in columns)])

        def place(index: int) -> str:
            column = columns[which := int(np.searchsorted(starts, index, side="right")) - 1]
            return f"{self.place(int(np.argmax(column.codes == index - starts[which])))}: {column!r}"

        cells = [(each.texts, each in whole) for each in columns]
        numbers = read_numbers(cells, place, decimal=self.decimal, usual=self.usual_decimal)
        return np.array([numbers[start + each.codes] for start, each in zip(starts, columns, strict=False)])


def groups(columns: Sequence[Column], rows: int) -> np.ndarray:
    """A number for each row, in order of first appearance, that is the same where all these columns are."""
    import pandas

    codes = np.zeros(rows, np.int64)
    for column in columns:
        codes = pandas.factorize(codes * len(column.texts) + column.codes)[0] if codes.any() else column.codes
    return codes


def listed(texts: Sequence[str], most: int = 12) -> str:
    """Some texts in quotes, for a message."""
    return ", ".join(repr(text[:40]) for text in texts[:most]) + ", ..." * (len(texts) > most)


def _text(value: Any) -> str:
    """A typed cell as a CSV file would have it."""
    if isinstance(value, str):
        return value
    text = str(value)
    if text in ("nan", "None", "NaT", "<NA>"):
        return ""
    return (
        text.removesuffix(".0") if isinstance(value, float | np.floating) else text.removesuffix(" 00:00:00")
    )
