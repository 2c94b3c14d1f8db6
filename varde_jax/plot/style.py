"""What all figures share."""

from collections.abc import Sequence
from functools import partial
from typing import TypedDict

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from varde_jax.stats.estimate import Estimate


class Look(TypedDict, total=False):
    """Keywords of a matplotlib line."""

    color: str
    linestyle: str | tuple[float, tuple[float, ...]]
    linewidth: float
    marker: str
    markerfacecolor: str
    markersize: float
    markevery: int


COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000")
"""Okabe and Ito's palette, less the yellow, which is faint on white."""

BOUND = Look(color="dimgrey", linestyle="--", linewidth=1.2)
"""The line of a bound from theory."""

_DASHES = ("-", "--", ":", "-.")
PATTERNS: tuple[str | tuple[float, tuple[float, ...]], ...] = (
    "-",
    (0, (4, 1.5)),
    (0, (1, 1.2)),
    (0, (5, 1.2, 1, 1.2)),
    (0, (3, 1, 1, 1, 1, 1)),
    (0, (8, 2)),
)
"""The dashes of a study's methods."""

_LOOK_MARKERS = "osDoXDsp*h"
"""Every second one is open. There are no triangles, which mark bounds."""

_HATCHES = ("", "////", "....", "\\\\\\\\", "xxxx", "----", "||||", "oo")


def look(index: int) -> Look:
    """How the `index`-th method of a study is drawn. No two of the first 30 are alike even in grey."""
    colour, is_open = COLOURS[index % len(COLOURS)], index % 2
    return {
        "color": colour,
        "linestyle": PATTERNS[index % len(PATTERNS)],
        "marker": _LOOK_MARKERS[index % len(_LOOK_MARKERS)],
        "markerfacecolor": "white" if is_open else colour,
    }


def hatch(index: int) -> str:
    """The pattern on the bars of the `index`-th method of a study."""
    return _HATCHES[index % len(_HATCHES)]


def series(index: int) -> Look:
    """The colour and dashes of the `index`-th line. No two of the first 28 are alike."""
    lap, place = divmod(index, len(COLOURS))
    return {"color": COLOURS[place], "linestyle": _DASHES[lap % len(_DASHES)]}


def literal(label: object) -> str:
    """`label` in a form that matplotlib shows as it stands."""
    return str(label).replace("$", r"\$")


def axes(ax: Axes | None) -> Axes:
    """`ax`, or new axes, without the top and right frame."""
    if ax is None:
        from matplotlib import pyplot  # only here: the command draws without pyplot and its backends

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(
    count: int, across: int, size: tuple[float, float], margin: tuple[float, float] = (0, 0)
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes of a `size` in inches, at most `across` in a row."""
    columns = min(count, across)
    rows = -(-count // columns)
    figure = Figure(figsize=(size[0] * columns + margin[0], size[1] * rows + margin[1]), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def legend(
    ax: Axes,
    handles: Sequence[Artist | tuple[Artist, ...]],
    labels: list[str],
    *,
    framed: bool = False,
    title: str | None = None,
) -> None:
    """Add entries to the legend of `ax`. Given by hand, labels that start with an underscore are kept.

    A long one stands beside the axes, as does one with a `title`.
    """
    texts = list(map(literal, labels))
    if (old := ax.get_legend()) is not None:
        handles = [*filter(None, old.legend_handles), *handles]
        texts = [text.get_text() for text in old.get_texts()] + texts
    place = partial(ax.legend, handles, texts, frameon=framed, title=title, fontsize="small", handlelength=3)
    if len(handles) > 7 or title:
        place(loc="center left", bbox_to_anchor=(1, 0.5), ncols=1 + len(handles) // 17)
    else:
        place()


def remove_legends(axes: Sequence[Axes]) -> None:
    """Take away the legends of some axes."""
    for old in filter(None, (ax.get_legend() for ax in axes)):
        old.remove()


def ends(estimate: Estimate) -> np.ndarray:
    """The ends of an interval as they are drawn. One that is infinite stays at the mean."""
    both = np.array([estimate.low, estimate.high], float)
    return np.where(np.isinf(both), estimate.mean, both)


def mark_cut(ax: Axes, places: ArrayLike, bounds: Estimate, colour: str, *, upright: bool) -> None:
    """Put an arrowhead on means that the budget cut short, which points to where the true ones lie."""
    places, mean, high = np.atleast_1d(places, bounds.mean, bounds.high)
    for side, marker, words in zip(
        (np.isinf(high), np.isfinite(high)), "^v" if upright else "><", ("least", "most"), strict=True
    ):
        if side.any():
            x, y = (places[side], mean[side]) if upright else (mean[side], places[side])
            ax.scatter(x, y, marker=marker, s=70, color=colour, zorder=3)
            explain_bound(ax, marker, f"at {words}: cut short by the budget")


def explain_bound(ax: Axes, marker: str, text: str) -> None:
    """Add to the legend, once, the marker of a mean that is only a bound."""
    old = ax.get_legend()
    if old is None or text not in (each.get_text() for each in old.get_texts()):
        legend(ax, [Line2D([], [], color="dimgrey", marker=marker, linestyle="")], [text], framed=True)


def metric_label(metric: str) -> str:
    """A metric's name as an axis label."""
    return literal(metric.replace("_", " "))
