"""Two ways to play a batch of runs, and the choice between them. Neither knows what a run is about."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from varde_jax.backend import xla
from varde_jax.backend.fused import call as fused
from varde_jax.backend.fused.graph import Unsupported
from varde_jax.core.tracing import Jitted, Trace

NAMES = ("auto", "fused", "xla")


class Choice(NamedTuple):
    """A back end's name, and why it was chosen."""

    name: str
    reason: str


def choose(asked: str, platform: str, trace: Callable[[], Trace]) -> Choice:
    """The back end for the run that `trace` gives. The number of runs has no say, so it changes none of them.

    Raises:
        ValueError: If "fused" is asked for and does not cover the run.
    """
    if asked == "xla":
        return Choice("xla", "it was asked for")
    try:
        drawback = fused.drawback(platform, trace)
    except Unsupported as refusal:
        if asked == "fused":
            raise ValueError(f'the fused back end does not cover {refusal}: use backend="auto" or "xla"') from None
        return Choice("xla", f"the fused back end does not cover {refusal}")
    if asked == "fused":
        return Choice("fused", "it was asked for")
    return Choice("xla", drawback) if drawback else Choice("fused", "it covers the run")


def batched(name: str, function: Jitted, *arguments: Any, own: Array, **static: Any) -> Any:
    """`function(*arguments, row, **static)` for each row of `own`, stacked, on a back end that was chosen for it."""
    return (xla if name == "xla" else fused).batched(function, arguments, own, static)
