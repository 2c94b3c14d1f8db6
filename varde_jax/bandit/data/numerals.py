"""Numbers as people write them: with a decimal point or comma, and perhaps with their thousands grouped."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from varde_jax.core.checks import LARGEST

_MARK_NAMES = {".": "point", ",": "comma"}
_OTHER = {".": ",", ",": "."}
_BLANKS = " \u00a0\u202f\u2009'’"
"""Separators of thousands that nobody uses as a decimal mark."""


def _grammar(mark: str) -> re.Pattern[str]:
    groups = rf"[1-9]\d{{0,2}}(?P<separator>[{_OTHER[mark]}{_BLANKS}])\d{{3}}(?:(?P=separator)\d{{3}})*"
    return re.compile(
        rf"[-+−]?(?:(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+)?|{groups}(?:[{mark}]\d+)?)", re.ASCII
    )


_GRAMMARS = {mark: _grammar(mark) for mark in _OTHER}
_PLAIN = {
    mark: str.maketrans(dict.fromkeys(_OTHER[mark] + _BLANKS) | {mark: ".", "−": "-"}) for mark in _OTHER
}


def is_number(text: str) -> bool:
    """Whether `text` is a number with either decimal mark."""
    return any(grammar.fullmatch(text.strip()) for grammar in _GRAMMARS.values())


def read_numbers(
    texts: Sequence[str], place: Callable[[int], str], *, decimal: str | None, usual: str | None
) -> np.ndarray:
    """The numbers in the stripped cells of one file, which must agree on their decimal mark.

    Args:
        place: Where the text at an index stands in the file, for messages.
        decimal: The decimal mark, or None to take it from the cells that can be read in one way only.
        usual: The mark to assume if no cell shows it, or None to refuse such a file.

    >>> read_numbers(["1,234", "0,5"], str, decimal=None, usual=None)
    array([1.234, 0.5  ])
    """
    mark = decimal or _decimal_mark(texts, place, usual)
    matches, plain = _GRAMMARS[mark].fullmatch, _PLAIN[mark]
    # All at once, since `translate` is slow to start.
    numerals = "\n".join([text if matches(text) else "nan" for text in texts]).translate(plain).split()
    numbers = np.fromiter(map(float, numerals), float, len(texts))
    for index in np.flatnonzero(~(np.abs(numbers) <= LARGEST))[:1]:
        text = texts[index]
        if not text:
            problem = "is empty"
        elif matches(text):
            problem = f"is {text}, beyond the limit of ±{LARGEST:g}"
        elif text.endswith("%"):
            problem = f"is {text[:60]!r}, a percentage and not a number: format the column without the % sign"
        elif is_number(text):
            problem = f"is {text!r}, which is not a number with a decimal {_MARK_NAMES[mark]}"
        else:
            problem = f"is {text[:60]!r}, which is not a number"
        raise ValueError(f"{place(index)} {problem}")
    return numbers


def _decimal_mark(texts: Sequence[str], place: Callable[[int], str], usual: str | None) -> str:
    shown: dict[str, int] = {}  # for each mark, the first cell that needs it as the decimal mark
    doubtful: dict[str, int] = {}  # and the first like 1,234, in which it could be either
    grouped = False
    for mark, other in _OTHER.items():
        for index in (index for index, text in enumerate(texts) if mark in text):
            as_decimal = _GRAMMARS[mark].fullmatch(texts[index])
            as_separator = _GRAMMARS[other].fullmatch(texts[index])
            if as_decimal and as_separator:
                doubtful.setdefault(mark, index)
            elif as_separator:
                shown.setdefault(other, index)
                grouped = True
            elif as_decimal:
                shown.setdefault(mark, index)
                if other not in shown:
                    break  # more of the same would change nothing
    if len(shown) > 1:
        point, comma = shown["."], shown[","]
        raise ValueError(
            f"{place(point)} is {texts[point]!r}, with a decimal point, but {place(comma)} is {texts[comma]!r}, "
            "with a decimal comma: write all numbers in one way"
        )
    chosen = next(iter(shown), usual)
    for mark, index in doubtful.items():
        # Beside 0,5 a cell 1.250 may as well come from another program as mean 1250.
        if mark != chosen and not grouped:
            raise ValueError(
                f"{place(index)} is {texts[index]!r}, where the {_MARK_NAMES[mark]} may mark decimals or "
                f"thousands: set the decimal option to {mark!r} for the first, or {_OTHER[mark]!r} for the second"
            )
    return chosen or "."
