"""Tables as aligned text, CSV, Markdown and LaTeX, and the writing of files. Labels always stay text."""

import csv
import io
import math
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from varde_jax.core.files import replacing
from varde_jax.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GREEK = re.findall(
    r"\w+",
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi "
    "psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega",
)
_SIGNS = {"±": r"\pm", "≥": r"\geq", "≤": r"\leq", "∞": r"\infty", "−": "-", "×": r"\times", "√": r"\surd"}
_SIGNS |= {
    "≈": r"\approx",
    "≠": r"\neq",
    "→": r"\to",
    "ℓ": r"\ell",
    "ϵ": r"\epsilon",
    "ϕ": r"\phi",
    "⁻": "^{-}",
}
_SIGNS |= {sign: f"^{digit}" for digit, sign in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
_SIGNS |= {sign: f"_{digit}" for digit, sign in enumerate("₀₁₂₃₄₅₆₇₈₉")}
_MATHS = str.maketrans(_SIGNS)
_LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # these would be options of a line break
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {sign: f"${maths}$" for sign, maths in _SIGNS.items()}
    | {
        letter: f"$\\{name}$"
        for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK, strict=True)
    }
)

CUT_SHORT = " The budget cut some runs short: ≥ and ≤ mark bounds, and ? marks what is then not known."


class Table(NamedTuple):
    """A table of text. Its first column holds labels, and the rest numbers. `bold` has (row, column) pairs."""

    title: str
    header: list[str]
    rows: list[list[str]]
    bold: frozenset[tuple[int, int]] = frozenset()

    def parts(self, count: int) -> list["Table"]:
        """Tables that each have the labels, and the next `count` columns."""
        parts = []
        for first in range(1, len(self.header), count):
            header, *rows = ([cells[0], *cells[first : first + count]] for cells in (self.header, *self.rows))
            bold = frozenset((row, column - first + 1) for row, column in self.bold if column >= first)
            parts.append(Table(self.title, header, rows, bold))
        return parts

    def __str__(self) -> str:
        return f"{self.title}\n{format_text(self.header, self.rows)}"


def format_estimate(estimate: Estimate) -> str:
    """The mean ± the standard error, to the second digit of the latter."""
    if estimate.cut_short and math.isnan(estimate.mean):
        return "?"
    sign = ("≥ " if estimate.high == math.inf else "≤ ") * estimate.cut_short
    if not 0 < estimate.stderr < math.inf:
        return f"{sign}{estimate.mean:.6g}" + " ± ∞" * (estimate.stderr == math.inf and not sign)
    digits = max(1 - math.floor(math.log10(estimate.stderr)), 0)
    return f"{sign}{estimate.mean:z.{digits}f} ± {estimate.stderr:.{digits}f}"


def format_interval(estimate: Estimate) -> str:
    """The mean, and its interval in brackets, with the digits of `format_estimate`."""
    mean, _, stderr = format_estimate(estimate).partition(" ± ")
    if not stderr:
        return mean
    digits = len(stderr.partition(".")[2])
    ends = (f"{end:z.{digits}f}".replace("inf", "∞") for end in (estimate.low, estimate.high))
    return f"{mean} [{', '.join(ends)}]"


def format_cell(estimate: Estimate | None, scale: float, difference: Estimate | None = None) -> str:
    """An estimate times `scale`, with a star if the interval of `difference` excludes 0."""
    marked = difference is not None and not difference.low <= 0 <= difference.high
    return "" if estimate is None else format_estimate(estimate.scaled(scale)) + " *" * marked


def difference_columns(difference: Estimate | None, *, may_be_cut: bool) -> dict[str, object]:
    """The CSV columns of a paired difference, empty if there is none."""
    names = [each.name for each in fields(Estimate)] + ["cut_short"] * may_be_cut
    return {f"difference_{name}": getattr(difference, name, None) for name in names}


def format_markdown(summary: str, tables: Sequence[Table]) -> str:
    """A page of tables."""
    lines = ["# Results", "", markdown_text(summary)]
    for table in tables:
        lines += ["", f"## {markdown_text(table.title)}", "", *markdown_rows(table)]
    return "\n".join(lines) + "\n"


def markdown_text(text: str) -> str:
    """Text that Markdown shows as it stands."""
    return re.sub(r"[\\`*_$|<>&~#\[\]]", r"\\\g<0>", text).replace("\n", " ")


def markdown_rows(table: Table) -> list[str]:
    """The lines of a table, without its title."""

    def cell(text: str, row: int, column: int) -> str:
        return f"**{markdown_text(text)}**" if (row, column) in table.bold else markdown_text(text)

    rows = (
        [cell(text, row, column) for column, text in enumerate(own)] for row, own in enumerate(table.rows)
    )
    rule = ["---", *["---:"] * (len(table.header) - 1)]
    return [f"| {' | '.join(cells)} |" for cells in (map(markdown_text, table.header), rule, *rows)]


def format_latex(summary: str, tables: Sequence[Table]) -> str:
    """Tables to `\\input` into a document that uses the booktabs package."""
    lines = [r"% Needs \usepackage{booktabs}."]
    for table in tables:
        caption = latex_text(f"{table.title}. {summary}")
        lines += [r"\begin{table}[htbp]\centering\small", rf"\caption{{{caption}}}", *latex_rows(table)]
        lines[-1] += r"\end{table}"
    return "\n".join(lines) + "\n"


def latex_text(text: str) -> str:
    """Text that LaTeX shows as it stands, with no two characters joined into a dash or another sign."""
    return re.sub(r"-(?=-)|[!?](?=`)", r"\g<0>{}", text.translate(_LATEX))


def latex_rows(table: Table) -> list[str]:
    """The lines of a `tabular`."""

    def line(label: str, *cells: str) -> str:
        return " & ".join([latex_text(label), *cells]) + r" \\"

    def heading(text: str) -> str:
        return r"\shortstack[r]{" + r"\\".join(map(latex_text, _stacked(text))) + "}"

    def number(cell: str, row: int, column: int) -> str:
        maths = cell.translate(_MATHS).replace(" *", "^{*}").replace(" [", r"\ [")
        maths = re.sub(r"e\+?(-?)0*(\d+)", r"\\cdot 10^{\1\2}", maths)
        return r"\boldmath" * ((row, column) in table.bold) + f"${maths}$" if cell else ""

    return [
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}\toprule",
        line(table.header[0], *map(heading, table.header[1:])) + r"\midrule",
        *(
            line(label, *(number(cell, row, column) for column, cell in enumerate(cells, start=1)))
            for row, (label, *cells) in enumerate(table.rows)
        ),
        r"\bottomrule\end{tabular}",
    ]


def latex_widths(table: Table) -> list[float]:
    """Roughly the width of each column in points, in small type and with its padding."""
    columns = zip(table.header, *table.rows, strict=True)
    return [12 + 4.8 * max(map(len, [*_stacked(heading), *cells])) for heading, *cells in columns]


def _stacked(heading: str) -> list[str]:
    parts = re.split(r"(?<=,) ", heading)
    return [line for part in parts for line in textwrap.wrap(part, 18, break_long_words=False)] or [""]


def format_text(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Columns aligned for a terminal: the first to the left, the rest to the right."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "   ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip()
        for line in lines
    )


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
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


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + value  # a spreadsheet would run it as a formula
    return value
