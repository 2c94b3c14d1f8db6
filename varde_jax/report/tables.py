"""Tables as aligned text, CSV, Markdown and LaTeX, and the writing of files. Labels always stay text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from varde_jax.core.files import replacing
from varde_jax.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GREEK = re.findall(
    r"\w+",
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi "
    "psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega",
)
_LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # these would be options of a line break
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "≥": r"$\geq$"}
    | {
        letter: f"$\\{name}$"
        for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK, strict=True)
    }
)

CUT_SHORT = " ≥ marks a lower bound: the budget cut some runs short, and differences are of the times so cut."


class Table(NamedTuple):
    """A table of text. Its first column holds labels, and the rest numbers."""

    title: str
    header: list[str]
    rows: list[list[str]]


def format_estimate(estimate: Estimate) -> str:
    """The mean ± the standard error, to the second digit of the latter."""
    least = "≥ " * estimate.cut_short
    if not 0 < estimate.stderr < math.inf:
        return f"{least}{estimate.mean:.6g}"
    digits = max(1 - math.floor(math.log10(estimate.stderr)), 0)
    return f"{least}{estimate.mean:z.{digits}f} ± {estimate.stderr:.{digits}f}"


def format_cell(estimate: Estimate | None, scale: float, difference: Estimate | None = None) -> str:
    """An estimate times `scale`, with a star if the interval of `difference` excludes 0."""
    marked = difference is not None and not difference.low <= 0 <= difference.high
    return "" if estimate is None else format_estimate(estimate.scaled(scale)) + " *" * marked


def difference_columns(difference: Estimate | None) -> dict[str, Any]:
    """The CSV columns of a paired difference, empty if there is none."""
    return {f"difference_{each.name}": getattr(difference, each.name, None) for each in fields(Estimate)}


def format_markdown(summary: str, tables: Sequence[Table]) -> str:
    """A page of tables."""

    def escape(text: str) -> str:
        return re.sub(r"[\\`*_$|<>&~#\[\]]", r"\\\g<0>", text).replace("\n", " ")

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    lines = ["# Results", "", escape(summary)]
    for title, header, rows in tables:
        lines += [
            "",
            f"## {escape(title)}",
            "",
            line(map(escape, header)),
            line(["---", *["---:"] * (len(header) - 1)]),
        ]
        lines += [line(map(escape, row)) for row in rows]
    return "\n".join(lines) + "\n"


def format_latex(summary: str, tables: Sequence[Table]) -> str:
    """Tables to `\\input` into a document that uses the booktabs package."""

    def line(label: str, *cells: str) -> str:
        return " & ".join([label.translate(_LATEX), *cells]) + r" \\"

    def number(cell: str) -> str:
        return (
            "$" + cell.replace("±", r"\pm").replace("≥", r"\geq").replace(" *", "^{*}") + "$" if cell else ""
        )

    lines = [r"% Needs \usepackage{booktabs}."]
    for title, header, rows in tables:
        lines += [
            r"\begin{table}[htbp]\centering\small",
            rf"\caption{{{f'{title}. {summary}'.translate(_LATEX)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}\toprule",
            line(header[0], *(rf"\shortstack[r]{{{_stacked(cell)}}}" for cell in header[1:])) + r"\midrule",
            *(line(label, *map(number, cells)) for label, *cells in rows),
            r"\bottomrule\end{tabular}\end{table}",
        ]
    return "\n".join(lines) + "\n"


def _stacked(heading: str) -> str:
    return heading.translate(_LATEX).replace(", ", r",\\")


def format_text(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Columns aligned for a terminal: the first to the left, the rest to the right."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "   ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip()
        for line in lines
    )


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write rows that share their keys, and say so."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, rows[0]))
    writer.writerows(map(_cell, row.values()) for row in rows)
    write_text(path, text.getvalue())


def write_text(path: Path, text: str) -> None:
    """Write a text file, whole or not at all, and say so."""
    with replacing(path) as file:
        file.write(text.encode())
    print(f"Wrote {path}")


def write_figure(path: Path, figure: "Figure") -> None:
    """Write a figure as PNG, whole or not at all, and say so."""
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=160)
    print(f"Wrote {path}")


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + value  # a spreadsheet would run it as a formula
    return value
