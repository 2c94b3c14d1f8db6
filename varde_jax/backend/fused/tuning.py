"""The choices that only change the speed: whether a kernel pays, and how many runs share a vector."""

from typing import Any

from varde_jax.backend.fused.graph import Block
from varde_jax.backend.fused.machine import Target


def drawback(jaxpr: Any, target: Target) -> str | None:
    return None


def width(graph: Block, target: Target, runs: int) -> int:
    return min(32, 1 << (runs - 1).bit_length())
