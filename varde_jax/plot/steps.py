"""One run, step by step."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from varde_jax.core import checks
from varde_jax.plot import style

if TYPE_CHECKING:
    import xarray

_NAMED = 7
"""The most lines with a colour and a name of their own."""


def over_time(trace: "xarray.Dataset", variable: str = "pulls", *, ax: Axes | None = None) -> Axes:
    """A variable of a run against the step, with a line for each arm or action.

    Of more than seven lines, those of the seven that were chosen most are named, and the others are grey.

    Args:
        trace: What `vj.trace` returned. Narrow it first if the variable has further axes, as in `trace.sel(states=0)`.
        variable: Such as `"pulls"`, `"sample_means"` or `"influence"`. VarDE's influences and scores are drawn as
            shares of their sum at each step, since only their ratios decide anything.
        ax: Where to draw.

    Returns:
        The axes.

    >>> import xarray
    >>> pulls = xarray.Dataset({"pulls": (("step", "arms"), [[1, 0], [1, 1]])}, {"step": [1, 2], "arms": ["a", "b"]})
    >>> len(over_time(pulls).lines)
    2
    """
    if not hasattr(trace, "data_vars"):
        raise ValueError(f"trace must be what vj.trace returned, got {type(trace).__name__}")
    values = trace[checks.choice("variable", variable, list(map(str, trace.data_vars)))]
    if values.ndim > 2 or "step" not in values.dims:
        raise ValueError(
            f"{variable} must have the axis step and at most one more, and has {values.dims}: narrow it with sel"
        )
    ax, is_share = (
        style.axes(ax),
        variable in ("influence", "score") and "influence" in trace and values.ndim == 2,
    )
    if variable in ("arm", "action", "state", "next_state"):
        ax.yaxis.update_units(
            list(map(style.literal, np.unique(values.values)))
        )  # in order, and not as they came
        ax.plot(trace["step"], list(map(style.literal, values.values)), ".", color=style.COLOURS[0])
        ax.set(xlabel="step", ylabel=style.metric_label(variable))
        return ax
    if variable == "sample_means":
        values = values.where(trace["pulls"] > 0)
    table = values.transpose("step", ...).values.reshape(values.sizes["step"], -1).astype(float)
    table[~np.isfinite(table)] = np.nan
    if is_share:
        total = abs(table).sum(axis=1, keepdims=True)
        table /= np.where(total > 0, total, np.nan)
    axis = next((each for each in values.dims if each != "step"), None)
    counts = [trace[name] for name in ("pulls", "visits") if name in trace and axis in trace[name].dims]
    weight = counts[0].sum([each for each in counts[0].dims if each != axis]).values if counts else table[-1]
    named = np.sort(np.argsort(-weight, kind="stable")[:_NAMED])
    ax.plot(trace["step"], np.delete(table, named, axis=1), color="lightgrey", linewidth=0.6)
    handles = [
        ax.plot(trace["step"], table[:, each], **style.series(turn))[0] for turn, each in enumerate(named)
    ]
    if axis:
        style.legend(ax, handles, list(trace[axis].values[named]), title=str(axis))
    ax.set(xlabel="step", ylabel="share of the " * is_share + style.metric_label(variable))
    ax.grid(alpha=0.25)
    return ax
