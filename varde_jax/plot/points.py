"""Estimates by category."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from varde_jax.engine.result import Result
from varde_jax.plot import style
from varde_jax.stats.estimate import Estimate

_MARKERS = "osD^v<>"


def intervals(groups: Mapping[str, Mapping[str, Estimate]], *, ax: Axes | None = None) -> Axes:
    """A row for each name, top down, with a point and its interval for each group: `groups[group][name]`.

    An arrowhead marks a mean that the budget cut short.
    """
    ax = style.axes(ax)
    names = list(dict.fromkeys(name for group in groups.values() for name in group))
    handles = []
    for index, group in enumerate(groups.values()):
        rows = np.array([names.index(name) for name in group]) + _offset(index, len(groups), 0.6)
        mean, low, high = np.array([(each.mean, each.low, each.high) for each in group.values()]).T
        look = {"color": style.series(index)["color"], "marker": _MARKERS[index % len(_MARKERS)], "ms": 4}
        handles.append(ax.errorbar(mean, rows, xerr=_reach(mean, low, high), linestyle="", **look)[0])
        if any(cut := [each.cut_short for each in group.values()]):
            ax.scatter(mean[cut], rows[cut], marker=">", s=70, color=look["color"])
    ax.set_yticks(range(len(names)), [style.literal(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.grid(alpha=0.25)
    if any(each.cut_short for group in groups.values() for each in group.values()):
        style.explain_cut(ax, ">")
    if len(groups) > 1:
        style.legend(ax, handles, list(groups), framed=True)  # or its markers pass for points of a row
    return ax


def allocations(
    results: Mapping[str, Result], *, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """The mean pulls of each arm, for labelled bandit results made with `record=["pulls"]`.

    The arms are numbered from 0, unless they have `names`, such as those of a problem from a CSV file.
    """
    style.check_results(results)
    ax = style.axes(ax)
    handles = []
    for index, result in enumerate(results.values()):
        pulls = result.estimate("pulls")
        if names is not None and len(names) != len(pulls.mean):
            raise ValueError(
                f"names must have one entry for each of {len(pulls.mean):,} arms, got {len(names):,}"
            )
        places = np.arange(len(pulls.mean)) + _offset(index, len(results), 0.8)
        reach, colour = _reach(pulls.mean, pulls.low, pulls.high), style.series(index)["color"]
        handles.append(ax.bar(places, pulls.mean, 0.8 / len(results), yerr=reach, color=colour))
    ax.set(xlabel="arm", ylabel="mean pulls")
    if names is None:
        ax.xaxis.set_major_locator(MaxNLocator(20, integer=True))
    else:
        ax.set_xticks(
            range(len(names)), map(style.literal, names), rotation=45, ha="right", rotation_mode="anchor"
        )
    style.legend(ax, handles, list(results))
    return ax


def _offset(index: int, count: int, width: float) -> float:
    return width * ((index + 0.5) / count - 0.5)


def _reach(mean: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.maximum([mean - low, high - mean], 0)
