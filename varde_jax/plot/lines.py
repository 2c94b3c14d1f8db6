"""Estimates along an axis, as lines with bands."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes

from varde_jax.engine.result import Result
from varde_jax.plot import style
from varde_jax.stats.estimate import Estimate


def bands(lines: Mapping[str, tuple[Any, Estimate]], *, ax: Axes | None = None, marker: str = "") -> Axes:
    """For each label, draw an array of estimates against its positions, given as `(positions, estimate)`."""
    ax = style.axes(ax)
    handles = []
    for index, (label, (positions, estimate)) in enumerate(lines.items(), start=len(ax.lines)):
        look = style.series(index)
        handles += ax.plot(positions, estimate.mean, marker=marker, ms=4, label=style.literal(label), **look)
        ax.fill_between(positions, estimate.low, estimate.high, color=look["color"], alpha=0.18, linewidth=0)
    ax.grid(alpha=0.25)
    style.legend(ax, handles, list(lines))
    return ax


def curves(results: Mapping[str, Result], metric: str, *, ax: Axes | None = None) -> Axes:
    """Anytime curves: a metric at the checkpoints of each labelled result."""
    style.check_results(results)
    lines = {label: (result.checkpoints, result.curve(metric)) for label, result in results.items()}
    for label, (checkpoints, curve) in lines.items():
        if curve.mean.ndim > 1:
            raise ValueError(f"metric must be one number a run to be drawn as a curve, and {metric!r} is not")
        if len(checkpoints) < 2:
            raise ValueError(f"results[{label!r}] has no curve: call simulate with checkpoints=[...]")
    ax = bands(lines, ax=ax)
    ax.set(xlabel="step", ylabel=style.metric_label(metric))
    return ax
