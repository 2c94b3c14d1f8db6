"""`varde report`: the tables and figures of a stored study."""

import argparse
from pathlib import Path
from typing import Any

from varde_jax.report.study import write_report
from varde_jax.study.results import load_study


def register(commands: Any) -> None:
    """Add the command to an argparse set of sub-commands."""
    about = "write the tables and figures of a stored study, finished or not"
    parser = commands.add_parser("report", help=about, description=about)
    parser.add_argument("folder", type=Path, metavar="DIR", help="the --out of `varde run`")
    parser.add_argument(
        "--baseline", metavar="METHOD", help="the row that others are paired with (default: the first)"
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    write_report(load_study(options.folder), options.folder, baseline=options.baseline)
