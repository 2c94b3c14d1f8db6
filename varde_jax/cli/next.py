"""`varde next`: what to sample next, and which arm leads, from a file of the outcomes so far."""

import argparse
import inspect
import json
import math
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

from varde_jax import bandit
from varde_jax.bandit.live.experiment import MOST_AT_ONCE
from varde_jax.bandit.live.standings import Standing, Standings
from varde_jax.cli import reading
from varde_jax.core import checks
from varde_jax.experiment.file import constructors, load
from varde_jax.report.tables import format_text

_LISTED = 20
"""The table lists this many of the best arms, and any other that is to be sampled."""


def register(commands: Any) -> None:
    """Add the command to an argparse set of sub-commands."""
    about = "say what to sample next and which arm leads, from a CSV file of outcomes, which is only read"
    parser = commands.add_parser("next", help=about, description=about)
    add = parser.add_argument
    add("file", type=Path, help="the outcomes so far, with a header such as arm,outcome")
    add("--batch", type=int, default=1, metavar="N", help="how many samples to plan (default: 1)")
    add("--add", nargs="+", action="extend", default=[], metavar="NAME", help="arms not yet in the file")
    add("--budget", type=int, metavar="N", help="all the samples you can afford, those in the file included")
    add("--pending", action="store_true", help="a row with an empty outcome is a sample still awaited")
    add(
        "--method",
        metavar="NAME",
        help="a bandit method with its default settings, or module:name (default: auto_varde)",
    )
    add("--seed", type=int, default=0, metavar="N", help="it breaks ties (default: 0)")
    add("--json", action="store_true", help="print JSON, with every arm")
    reading.add_arguments(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    batch = checks.integer("--batch", options.batch, low=1, high=MOST_AT_ONCE)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        live = bandit.Live.from_csv(
            options.file,
            _method(options.method, options.file.parent),
            **{name: getattr(options, name) for name in ("add", "pending", "budget", "seed")},
            **reading.keywords(options),
        )
    for warning in caught:
        print(f"varde: warning: {warning.message}", file=sys.stderr)
    standings = live.standings()
    asked = live.ask(min(batch, live.available))
    if options.json:
        arms = [arm._asdict() for arm in standings.arms]
        result = {"next": asked, "leader": standings.leader, "confidence": standings.confidence, "arms": arms}
        print(json.dumps(result, allow_nan=False))
    else:
        print(_report(standings, asked, batch, options.better))


def _method(name: str | None, folder: Path) -> bandit.Method | None:
    if name is None:
        return None
    if ":" in name:
        sys.path.insert(0, str(folder.resolve()))
        own = load(name)
        try:
            return own() if callable(own) else own
        except TypeError as error:
            raise ValueError(
                f"--method must name a method, or what makes one with no arguments: {error}. To set its "
                "parameters, make the method in that module and name the variable"
            ) from error
    known = {
        name: make
        for name, make in constructors(bandit, bandit.Method).items()
        if all(each.default is not each.empty for each in inspect.signature(make).parameters.values())
    }
    return known[checks.choice("--method", name, known)]()


def _report(standings: Standings, asked: list[str], batch: int, better: str) -> str:
    plan = Counter(asked)
    if not asked:
        advice = "Sample nothing more: the budget is spent."
    elif batch == 1:
        advice = f"Sample next: {_shown(asked[0])}"
    else:
        advice = "Sample next: " + ", ".join(
            f"{_shown(name)} ({times:,})" for name, times in plan.most_common()
        )
        advice += f"\nThe budget leaves {len(asked):,} of the {batch:,} asked for." * (len(asked) < batch)

    listed = [arm for place, arm in enumerate(standings.arms) if place < _LISTED or arm.name in plan]
    digits = _decimals(listed)
    rows = [
        [
            _shown(arm.name),
            f"{arm.count:,}",
            *("" if value is None else f"{value:z.{digits}f}" for value in (arm.mean, arm.stderr)),
            *(f"{times:,}" if times else "" for times in (arm.pending, plan[arm.name])),
        ]
        for arm in listed
    ]
    header = ["arm", "outcomes", "mean", "std. error", "pending", "next"]
    if not any(arm.pending for arm in listed):
        header, *rows = ([*row[:4], row[5]] for row in (header, *rows))
    total, hidden = sum(arm.count for arm in standings.arms), len(standings.arms) - len(listed)
    note = f"{total:,} outcomes of {len(standings.arms):,} arms; {better} is better."
    note += f" {hidden:,} more arms are in --json." * bool(hidden)
    return "\n".join([advice, str(standings), "", format_text(header, rows), "", note])


def _decimals(arms: list[Standing]) -> int:
    """Enough to show two digits of the least standard error, or else six of the largest mean."""
    errors = [arm.stderr for arm in arms if arm.stderr]
    size = min(errors) if errors else max((abs(arm.mean or 0) for arm in arms), default=0) / 1e4
    return min(max(1 - math.floor(math.log10(size)), 0), 17) if size else 0


def _shown(name: str) -> str:
    """A name as it is, unless it has a line break or a character that a terminal would act on."""
    return name if name.isprintable() else repr(name)
