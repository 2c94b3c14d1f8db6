"""`varde leaderboard`: the methods on suites of problems, paired with `auto_varde`."""

import argparse
import importlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from varde_jax import bandit, plot
from varde_jax.cli import common, reading
from varde_jax.core import checks
from varde_jax.engine.job import prepare
from varde_jax.engine.simulation import progress_bar
from varde_jax.leaderboard import bandits, board
from varde_jax.leaderboard.entry import Entry
from varde_jax.plot import style
from varde_jax.report import tables
from varde_jax.stats.estimate import Estimate

_DOMAINS = ("bandits", "tree-search", "policy")

_UNITLESS = ("error", "proximity")
"""Only these are averaged over problems. Of any other metric, the mean would be that of the largest unit."""

_COLUMNS = 4
"""The most problems side by side in a table."""

_LISTED = 12
"""A suite with more problems than this has them in the CSV file alone."""


class Suite(NamedTuple):
    """Problems that are ranked together."""

    metric: str
    methods: dict[str, Any]
    entries: dict[str, Entry]


def register(commands: Any) -> None:
    """Add the command to an argparse set of sub-commands."""
    about = "compare the methods on the benchmark problems and on your own data; the same command resumes"
    parser = commands.add_parser("leaderboard", help=about, description=about)
    add = parser.add_argument
    add(
        "suites",
        nargs="*",
        metavar="SUITE",
        help="a domain, a suite such as bandits/paper, or data (default: data if --data is given, and else all)",
    )
    add("--list", action="store_true", help="name the suites and their sizes, and run nothing")
    add(
        "--data",
        nargs="+",
        action="extend",
        default=[],
        type=Path,
        metavar="FILE",
        help="CSV files to replay",
    )
    add(
        "--budget",
        type=int,
        metavar="N",
        help="pulls on each file (default: 40 an arm, or 15 above 1,000 arms)",
    )
    common.add_arguments(parser, runs=None)
    reading.add_arguments(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    suites = _chosen(options)
    if options.list:
        rows = [[name, each.metric, str(len(each.entries))] for name, each in suites.items()]
        print(tables.format_text(["suite", "metric", "problems"], rows))
        return
    common.prepare(options)
    boards: dict[str, dict[str, board.Column]] = {name: {} for name in suites}
    with progress_bar(sum(len(each.entries) for each in suites.values()), True, unit=" problems") as bar:
        for name, suite in suites.items():
            for problem, entry in suite.entries.items():
                boards[name][problem] = board.play(
                    problem,
                    replace(entry, runs=options.runs or entry.runs),
                    suite.methods,
                    metric=suite.metric,
                    seed=options.seed,
                    backend=options.backend,
                    out=options.out / "leaderboard" / name,
                )
                bar.update()
    _report(suites, boards, options.out)


def _chosen(options: argparse.Namespace) -> dict[str, Suite]:
    wanted = options.suites or (["data"] if options.data else _DOMAINS)
    suites: dict[str, Suite] = {}
    for domain in dict.fromkeys(name.partition("/")[0] for name in wanted if name != "data"):
        checks.choice("the domain of each suite", domain, _DOMAINS)
        module = importlib.import_module(f"varde_jax.leaderboard.{domain.replace('-', '_')}")
        known = {
            f"{domain}/{name}": Suite(module.METRIC, module.METHODS, entries)
            for name, entries in module.suites().items()
        }
        for name in (name for name in wanted if name.partition("/")[0] == domain):
            suites |= known if name == domain else {name: known[checks.choice("each suite", name, known)]}
    if not options.data and ("data" in wanted or options.budget is not None):
        raise ValueError("the suite data and --budget need files: give --data FILE")
    return suites | ({"data": _data(options)} if options.data else {})


def _data(options: argparse.Namespace) -> Suite:
    if len({path.name for path in options.data}) < len(options.data):
        raise ValueError("--data must be files of different names, since those label the results")
    budget = None if options.budget is None else checks.integer("--budget", options.budget, low=1)
    problems = {path.name: bandit.from_csv(path, **reading.keywords(options)) for path in options.data}
    entries = {name: bandits.replayed(problem, budget) for name, problem in problems.items()}
    for entry in entries.values():  # a budget that is too small is refused before any work
        prepare(entry.problem, bandits.METHODS["auto_varde"], entry.budget)
    return Suite("simple_regret", bandits.METHODS, entries)


def _report(suites: dict[str, Suite], boards: dict[str, dict[str, board.Column]], out: Path) -> None:
    blocks, rows = [], []
    for name, columns in boards.items():
        metric = suites[name].metric
        blocks += _tables(name, metric, columns)
        rows += [
            _row(name, metric, problem, column, method)
            for problem, column in columns.items()
            for method in column.cells
        ]
    summary = (
        "Means ± standard errors. * marks a paired difference from auto_varde whose 95% interval excludes 0."
    )
    print(summary, end="\n\n")
    for block in blocks:
        print(block.title, tables.format_text(block.header, block.rows), sep="\n", end="\n\n")
    for columns in boards.values():
        for problem, column in columns.items():
            for method, reason in column.refusals.items():
                print(f"Left out {method} on {problem}: {reason}")
    tables.write_csv(out / "leaderboard.csv", rows)
    tables.write_text(out / "leaderboard.md", tables.format_markdown(summary, blocks))
    tables.write_text(out / "leaderboard.tex", tables.format_latex(summary, blocks))
    tables.write_figure(out / "leaderboard.png", _figure(suites, boards))


def _tables(suite: str, metric: str, columns: dict[str, board.Column]) -> list[tables.Table]:
    label, scale = _unit(metric)

    def text(cell: board.Cell | None) -> str:
        return "" if cell is None else tables.format_cell(cell.value, scale, cell.difference)

    def means(value: Estimate, difference: Estimate | None) -> list[str]:
        return [tables.format_cell(value, scale), tables.format_cell(difference, scale, difference)]

    averaged = metric in _UNITLESS
    rows = [
        [
            name,
            f"{rank.mean:.2f}",
            *means(*cell) * averaged,
            *(str(n) if cell.difference else "" for n in counts),
        ]
        for name, (rank, cell, *counts) in board.summarise(columns.values()).items()
    ]
    header = [
        "method",
        "mean rank",
        *[f"mean {label}", "less auto_varde's"] * averaged,
        "better on",
        "worse on",
    ]
    blocks = [tables.Table(f"{suite}: over {len(columns)} problems", header, rows)] * (len(columns) > 1)
    methods = {method: None for column in columns.values() for method in column.cells}
    for first in range(0, len(columns) if len(columns) <= _LISTED else 0, _COLUMNS):
        shown = dict(list(columns.items())[first : first + _COLUMNS])
        rows = [[name, *(text(each.cells.get(name)) for each in shown.values())] for name in methods]
        blocks.append(tables.Table(f"{suite}: {label}", ["method", *shown], rows))
    return blocks


def _row(suite: str, metric: str, problem: str, column: board.Column, method: str) -> dict[str, Any]:
    value, difference = column.cells[method]
    return (
        {"suite": suite, "problem": problem, "method": method, "metric": metric}
        | {"budget": column.budget, "runs": column.runs, "seed": column.seed}
        | asdict(value)
        | tables.difference_columns(difference)
    )


def _figure(suites: dict[str, Suite], boards: dict[str, dict[str, board.Column]]) -> Figure:
    summaries = {name: board.summarise(columns.values()) for name, columns in boards.items()}
    across = min(len(boards), 3)
    down, height = -(-len(boards) // across), 1.2 + 0.2 * max(map(len, summaries.values()))
    figure = Figure(figsize=(5.5 * across, height * down), layout="constrained")
    for index, (name, summary) in enumerate(summaries.items(), start=1):
        ax, metric = figure.add_subplot(down, across, index), suites[name].metric
        if metric in _UNITLESS or len(boards[name]) == 1:
            (label, scale), zero = _unit(metric), Estimate(0, 0, 0, 0)
            points = {
                method: (each.cell.difference or zero).scaled(scale) for method, each in summary.items()
            }
            ax.axvline(0, color="grey", linewidth=0.8)
            axis = f"mean {style.metric_label(label)} less auto_varde's,\nwith paired 95% interval"
        else:
            points = {method: each.rank for method, each in summary.items()}
            axis = f"mean rank by {style.metric_label(metric)},\nwith 95% interval over the problems"
        plot.intervals({name: points}, ax=ax).set(title=f"{name}, by mean rank", xlabel=axis)
    return figure


def _unit(metric: str) -> tuple[str, int]:
    return ("error (%)", 100) if metric == "error" else (metric, 1)
