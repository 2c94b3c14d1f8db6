"""The options that the commands share."""

import argparse
import tempfile
from pathlib import Path

from varde_jax.backend import NAMES
from varde_jax.core import checks
from varde_jax.engine.job import MOST_RUNS


def add_arguments(parser: argparse.ArgumentParser, *, runs: int | None) -> None:
    """Add `--runs`, `--seed`, `--out` and `--backend`. With `runs=None` the study picks its own default."""
    default = f" (default: {runs})" if runs else ""
    parser.add_argument("--runs", type=int, default=runs, metavar="N", help=f"runs for each cell{default}")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="the seed (default: 0)")
    parser.add_argument(
        "--out", type=Path, default=Path("results"), metavar="DIR", help="where files go (default: results)"
    )
    add_backend(parser)


def add_backend(parser: argparse.ArgumentParser) -> None:
    """Add `--backend`."""
    about = (
        "one kernel for a whole run (fused), or XLA's loop (default: auto, the faster that covers the run)"
    )
    parser.add_argument("--backend", choices=NAMES, default="auto", help=about)


def prepare(options: argparse.Namespace) -> None:
    """Check the common options and make the output folder, so that no work is lost to a mistake in them."""
    if options.runs is not None:
        checks.integer("--runs", options.runs, low=1, high=MOST_RUNS)
    checks.seed("--seed", options.seed)
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=options.out).close()
    except OSError as error:
        raise ValueError(
            f"--out must be a folder that can be written, got {options.out}: {error.strerror}"
        ) from None
