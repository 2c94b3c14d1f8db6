"""The table of means, with the best in bold."""

from dataclasses import asdict

from varde_jax.core import checks
from varde_jax.report import tables
from varde_jax.report.columns import grid_of, headings
from varde_jax.report.exhibit import Exhibit, record
from varde_jax.stats.significance import standings
from varde_jax.study.results import Study


def comparison(
    study: Study,
    *,
    metric: str | None = None,
    better: str | None = None,
    alpha: float = 0.05,
    family: str = "table",
    intervals: bool = False,
) -> Exhibit:
    """Each method's mean on each problem and budget. Bold marks the best, and all that are not significantly worse.

    Each method is tested against the best mean of its column, paired run by run. The correction allows for the
    number of tests, and for that best having been picked from the same runs. A stopping rule's swept `delta`
    makes columns, not rows.

    Its `frame()` has each cell's labels,
    `runs`, `mean`, `stderr`, `low`, `high`, `cut_short`, the corrected `p_value` and `bold`.

    Args:
        metric: By default the study's first.
        better: "lower" or "higher", for a metric of your own.
        alpha: The most chance that any truly best method is left out of the bold.
        family: Whether that chance holds for the whole "table", or for each "column" alone.
        intervals: Whether each mean has its 95% interval beside it, in place of its standard error.

    Returns:
        An `Exhibit`, which prints as text and gives LaTeX or a DataFrame.

    >>> from varde_jax import bandit, run_study
    >>> methods = {"Uniform": bandit.uniform(), "VarDE": bandit.auto_varde()}
    >>> study = run_study({"line": bandit.gaussian([0.3, 0.2, 0, 0, 0], 0.3)}, methods, budgets=60, runs=2000)
    >>> comparison(study).frame().bold.tolist()
    [False, True]
    """
    alpha = checks.strict_probability("alpha", alpha)
    family = checks.choice("family", family, ("table", "column"))
    cell = tables.format_interval if checks.flag("intervals", intervals) else tables.format_estimate
    grid = grid_of(study, metric, better)
    samples = [list(column.samples.values()) for column in grid.columns]
    families = [samples] if family == "table" else [[each] for each in samples]
    found = [column for each in families for column in standings(each, grid.goal, alpha)]

    (words, scale), dimensions = grid.unit, study.dimensions
    rows = {method: [method, *[""] * len(grid.columns)] for method in grid.methods}
    places = {method: row for row, method in enumerate(grid.methods)}
    records, bold = [], set()
    for place, (column, own) in enumerate(zip(grid.columns, found, strict=True), start=1):
        for (method, (tally, _, estimate)), standing in zip(column.samples.items(), own, strict=True):
            rows[method][place] = cell(estimate.scaled(scale))
            bold |= {(places[method], place)} if standing.kept else set()
            figures = {"runs": tally.runs, "metric": grid.metric, **asdict(estimate)}
            figures |= {"cut_short": estimate.cut_short, "p_value": standing.p_value, "bold": standing.kept}
            records.append(record({name: column.labels[method].get(name) for name in dimensions}, figures))

    header, shared = headings([column.place for column in grid.columns])
    caption = (
        f"Mean {words} {'with its 95% interval' if intervals else '± standard error'}{shared}, from {grid.runs}; "
        f"{'higher' if grid.goal > 0 else 'lower'} is better. "
        "Bold: the best of each column, and all not significantly worse (paired tests, corrected for picking the "
        f"best and by Holm's method, at a family-wise level of {100 * alpha:g}% "
        f"{'over the table' if family == 'table' else 'in each column'})."
    )
    if any(each.estimate.cut_short for each in grid.samples):
        caption += (
            " ≥ marks a lower bound, since the budget cut some runs short; no method is tested against one."
        )
    if not intervals and any(
        not each.tally.deviations[-1].any() and each.estimate.stderr for each in grid.samples
    ):
        caption += " Where all runs agree, the standard error is the width of the 95% interval over 3.92."
    if any(len({each.tally.runs for each in column}) > 1 for column in samples):
        caption += " Cells with unequal runs cannot be paired, and get a more cautious test."
    if study.missing:
        caption += f" The study is unfinished: {len(study.missing):,} cells have no runs."
    return Exhibit(tables.Table(caption, ["method", *header], list(rows.values()), frozenset(bold)), records)
