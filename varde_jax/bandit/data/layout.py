"""Which column is which. What a user has not said is taken from the headings and the cells, unless there is doubt."""

import re
from dataclasses import dataclass, field

from varde_jax.bandit.data import words
from varde_jax.bandit.data.doubt import Doubt, flag
from varde_jax.bandit.data.options import Options
from varde_jax.bandit.data.sheet import Column, Sheet, groups, listed

SPREADS = {"deviation": words.DEVIATIONS, "stderr": words.STANDARD_ERRORS, "variance": words.VARIANCES}

MANY = 50
"""A column with more labels than this, beside one that is headed as arms are, holds items."""


@dataclass
class Layout:
    """The columns of a sheet by their roles.

    Attributes:
        arms: Those that together name a row's arm. With none, each of `columns` is an arm.
        roles: Those that hold one thing each: `outcome`, `count`, `successes`, `failures`, `trials`, `deviation`,
            `stderr`, `variance` or `pair`.
        columns: Several of outcomes.
        tallies: Those that each count one outcome, in the order of the option `values`.
        others: The rest.
    """

    others: list[Column]
    arms: list[Column] = field(default_factory=list)
    roles: dict[str, Column] = field(default_factory=dict)
    columns: list[Column] = field(default_factory=list)
    tallies: list[Column] = field(default_factory=list)

    def take(self, column: Column) -> Column:
        """Mark a column as having a role."""
        if column not in self.others:
            raise ValueError(f"the column {column!r} cannot serve for two things")
        self.others.remove(column)
        return column

    def assign(self, role: str, candidates: list[Column]) -> bool:
        """Give a role to the only candidate, if there is one."""
        if len(candidates) > 1:
            raise Doubt(
                f"{_and(candidates)} could each be the {role}",
                {flag(role, each.heading): "" for each in candidates},
            )
        if candidates:
            self.roles[role] = self.take(candidates[0])
        return bool(candidates)

    def numbers(self, vocabulary: frozenset[str] | None = None) -> list[Column]:
        """The other columns of numbers whose headings say one of these; or else those that do not number the rows."""
        numeric = [each for each in self.others if each.kind in ("number", "empty")]
        if vocabulary is None:
            return [
                each
                for each in numeric
                if not holds_items(each) and (each.kind == "number" or not len(each.cells))
            ]
        return [each for each in numeric if each.is_headed(vocabulary)] or [
            each for each in numeric if each.says(vocabulary)
        ]


def layout_of(sheet: Sheet, options: Options) -> Layout:
    """The only sensible layout of a sheet, but for what `settle_counts` decides once the rows are known."""
    layout = Layout(list(sheet.columns))
    layout.arms = [layout.take(sheet.find(heading)) for heading in options.arm]
    layout.columns = [layout.take(sheet.find(heading)) for heading in options.columns]
    if not (options.outcome or options.columns):
        layout.tallies = [layout.take(sheet.find(heading)) for heading in options.values]
    for role in ("outcome", "count", "successes", "trials", "deviation", "stderr", "pair"):
        if (heading := getattr(options, role)) and not (role == "pair" and pairs_by_position(sheet, options)):
            layout.roles[role] = layout.take(sheet.find(heading))
    for column in map(sheet.find, options.ignore):
        layout.take(column)
    for column in layout.others:
        if column.is_headed(words.SURE_ARMS | words.OUTCOMES):
            sheet.find(column.heading)  # which refuses a heading that is there twice

    if not (layout.columns or layout.tallies or {"outcome", "successes"} & layout.roles.keys()):
        _find_outcomes(layout)
    if not layout.arms and not layout.columns:
        layout.arms = [layout.take(_find_arms(layout, len(sheet)))]
    return layout


def pairs_by_position(sheet: Sheet, options: Options) -> bool:
    """Whether items are a table's rows or its columns, which have no column to name them."""
    return options.pair in ("row", "column") and not any(
        each.is_headed([options.pair]) for each in sheet.columns
    )


def _find_outcomes(layout: Layout) -> None:
    headed = [each for each in layout.others if each.is_headed(words.OUTCOMES)]
    if layout.assign("outcome", [each for each in headed if each.is_headed(["outcome"])] or headed):
        return
    numbers = layout.numbers()
    labels = [
        each for each in layout.others if each.kind == "text" and not holds_items(each) and not _is_file(each)
    ]
    if (
        not layout.arms
        and not labels
        and _are_arms(own := [each for each in numbers if not each.is_headed(words.SUMMARIES)])
    ):
        layout.columns = list(map(layout.take, own))
        return
    if not layout.arms and not labels:  # then the arms are numbers, or there are none yet
        numbers = [
            each for each in numbers if re.split(r"[ .]", words.fold(each.heading))[-1] not in words.ARMS
        ]
    beside = words.COUNTS | words.FREQUENCIES | words.SIZES | words.TRIALS | words.FAILURES
    spreads = [each for each in numbers if any(map(each.says, SPREADS.values()))]
    measures = [each for each in numbers if not each.is_headed(beside) and each not in spreads] or numbers
    is_counted = len(measures) < len(numbers) - len(spreads)
    wins = [each for each in measures if each.says(words.SUCCESSES) and not each.says(words.MEANS)]
    if is_counted and len(wins) == 1 and all(each.says(words.MEANS) for each in measures if each not in wins):
        measures = wins  # a rate beside them follows from them
    elif spreads and (means := [each for each in measures if each.says(words.MEANS)]):
        measures = means
    verdicts = [each for each in labels if each.is_headed(words.VERDICTS) and len(each.texts) <= MANY]
    if (
        len(measures) == 1
        and verdicts
        and not measures[0].says(words.MEASURES | words.SUCCESSES | words.MEANS)
    ):
        in_words = (
            flag("outcome", verdicts[0].heading)
            + " "
            + flag("values", *(f"{text}=WORTH" for text in verdicts[0].texts))
        )
        raise Doubt(
            "the outcomes may be numbers or words", {flag("outcome", measures[0].heading): "", in_words: ""}
        )
    if len(measures) == 1:
        layout.assign("outcome", measures)
        return
    if not measures:
        texts = [each for each in layout.others if not each.says(words.ARMS)]
        if len(texts) == 1 < len(layout.others) + len(layout.arms):
            layout.assign("outcome", texts)  # whose reader names the first cell that is no number
            return
        raise ValueError(
            f"none of the columns {listed([each.heading for each in layout.others])} holds numbers: to read "
            "words, give their column as --outcome, and their worth as --values, as in --values bad=0 good=1"
        )
    raise Doubt(
        f"cannot tell which of the columns {listed([each.heading for each in layout.others])} hold the outcomes",
        _readings(layout, measures, labels),
    )


def _readings(layout: Layout, measures: list[Column], labels: list[Column]) -> dict[str, str]:
    headings, readings = [each.heading for each in measures], {}
    arm = next(iter(layout.arms or [each for each in labels if each.says(words.ARMS)] or labels), None)
    if not layout.arms:
        readings[flag("columns", *headings)] = "if each of those is an arm"
    if arm:
        named = "" if layout.arms else flag("arm", arm.heading) + " "
        readings[named + flag("columns", *headings)] = f"if each is one more outcome of the row's {arm!r}"
        readings[flag("values", *(f"{heading}={value}" for value, heading in enumerate(headings)))] = (
            "if each counts an outcome of that worth"
        )
        if len(measures) == 2:
            readings[f"{flag('successes', headings[0])} {flag('trials', headings[1])}"] = (
                "or the reverse, for successes out of trials"
            )
        return {flag("outcome", heading): "" for heading in headings[:4]} | readings
    return readings | {
        f"{flag('arm', headings[0])} {flag('outcome', heading)}": "" for heading in headings[1:]
    }


def _are_arms(numbers: list[Column]) -> bool:
    """Whether columns of numbers, with none of labels beside them, can only be one arm each."""
    if len(numbers) < 2 or any(
        each.is_headed(words.MEASURES | words.MEANS | words.SUCCESSES | words.COUNTS) for each in numbers
    ):
        return False
    stems = {
        words.fold(each.heading).rpartition(" ")[0] or each.heading.rstrip("0123456789") for each in numbers
    }
    if any(each.is_headed(words.ARM_NAMES) for each in numbers) or len(stems) == 1:
        return True
    if any(each.says(words.ARMS | words.MEASURES) for each in numbers):
        return False
    # Arms that are numbered would repeat more than outcomes do, unless there are two columns of 0 and 1.
    sizes = [len(each.texts) for each in numbers]
    return 2 * min(sizes) > max(sizes) and (len(numbers) > 2 or 2 * min(sizes) > len(numbers[0].cells))


def _find_arms(layout: Layout, rows: int) -> Column:
    others = layout.others
    if exact := [each for each in others if each.is_headed(["arm"])]:
        return exact[0]
    undated = [each for each in others if each.kind != "date" and not each.is_headed(words.DATES)]
    varied = [
        each
        for each in undated
        if (each.seldom_repeats or len(each.texts) > 1) and not each.is_headed(words.METRICS)
    ]
    headed = [
        each
        for each in varied
        if each.is_headed(words.ARMS)
        or (each.kind == "text" and each.says(words.SURE_ARMS | words.LIKELY_ARMS))
    ]
    texts = [
        each
        for each in varied
        if each.kind == "text" and each not in headed and not holds_items(each) and not _is_file(each)
    ]
    companions = words.COUNTS | words.FREQUENCIES | words.SIZES | words.TRIALS | words.FAILURES | words.MEANS
    numbers = [
        each
        for each in layout.numbers()
        if each in varied and not each.is_headed(companions) and not any(map(each.says, SPREADS.values()))
    ]
    if any(not each.is_headed(["name", "label"]) and not each.is_unnamed for each in headed):
        candidates = headed + [each for each in texts if each.is_unnamed]
    else:  # a name may as well be a task's or a person's
        candidates = headed + texts or numbers
    if len(candidates) > 1:
        few = [
            each for each in candidates if len(each.texts) <= MANY or (each.says(words.SURE_ARMS))
        ] or candidates
        if not headed or not any(len(each.texts) == rows for each in headed):  # notes and ids do not repeat
            few = [each for each in few if len(each.texts) < rows] or few
        candidates = few if any(each in headed for each in few) or not headed else candidates
    if len(candidates) > 1 and all(
        len(each.texts) == groups(candidates, rows).max() + 1 for each in candidates
    ):
        candidates = candidates[:1]  # two names for the same arms
    if len(candidates) > 1:
        readings = {flag("arm", each.heading): "" for each in candidates[:4]}
        readings[" ".join(flag("arm", each.heading) for each in candidates)] = (
            "if an arm is a combination of them"
        )
        raise Doubt(f"{_and(candidates)} could each name the arms", readings)
    last = [each for each in undated if each.is_headed(words.ARMS)] or [
        each for each in undated if not each.is_unnamed or each.kind == "text"
    ]
    if candidates or len(last) == 1:
        return (candidates or last)[0]
    if not others:
        raise ValueError("no column is left to name the arms: add one, or give a file for each arm")
    cause = "no column seems to name the arms" + ", and dates are not taken for them unasked" * (
        len(undated) < len(others)
    )
    raise Doubt(cause, {flag("arm", each.heading): "" for each in others})


def holds_items(column: Column) -> bool:
    """Whether it numbers or dates the rows, or names what they were measured on."""
    if column.is_unnamed:
        return column.kind != "text"
    if column.kind == "date" or column.is_headed(words.ITEMS | words.DATES):
        return True
    *start, last = words.fold(column.heading).replace(".", " ").split() or [""]
    if last in ("id", "idx", "index", "no", "number", "name") and start:
        return not words.says(" ".join(start), words.ARMS)
    return (
        column.kind == "number"
        and len(column.sample.texts) == len(column.sample.cells) > 4
        and Column("", column.cells.iloc[:5]).texts in (list("01234"), list("12345"))
    )


def _is_file(column: Column) -> bool:
    return column.heading == words.FILE


def _and(columns: list[Column]) -> str:
    return f"the columns {', '.join(map(repr, columns[:-1][:8]))} and {columns[-1]!r}"
