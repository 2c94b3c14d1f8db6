"""Room for compiled programs in a long-lived process."""

import sys
from pathlib import Path

import jax

MOST_MAPPINGS = 40_000
"""XLA's CPU programs take hundreds of memory mappings each, and it crashes at Linux's usual limit of 65,530."""


def make_room() -> None:
    """Release every compiled program if the process is short of memory mappings. Call it before compiling."""
    if mappings() > MOST_MAPPINGS:
        jax.clear_caches()


def mappings() -> int:
    """The memory mappings of this process, where they are limited."""
    return Path("/proc/self/maps").read_bytes().count(b"\n") if sys.platform == "linux" else 0
