"""Which column is which. What a user has not said is taken from the headings and the cells, unless there is doubt."""

import re
from dataclasses import dataclass, field

import numpy as np

from varde_jax.bandit.data import words
from varde_jax.bandit.data.doubt import Doubt, flag
from varde_jax.bandit.data.options import Options
from varde_jax.bandit.data.sheet import Column, Sheet, groups, listed

_SPREADS = {"deviation": words.DEVIATIONS, "stderr": words.STANDARD_ERRORS, "variance": words.VARIANCES}

_MANY = 50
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
        self.roles |= {role: self.take(each) for each in candidates}
        return bool(candidates)

    def numbers(self, vocabulary: frozenset[str] | None = None) -> list[Column]:
        """The other columns of numbers whose headings say one of these; or else those that do not number the rows."""
        numeric = [each for each in self.others if each.kind in ("number", "empty")]
        if vocabulary is None:
            return [
                each
                for each in numeric
                if not _holds_items(each) and (each.kind == "number" or not len(each.cells))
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
        each
        for each in layout.others
        if each.kind == "text" and not _holds_items(each) and not _is_file(each)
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
    spreads = [each for each in numbers if any(map(each.says, _SPREADS.values()))]
    measures = [each for each in numbers if not each.is_headed(beside) and each not in spreads] or numbers
    is_counted = len(measures) < len(numbers) - len(spreads)
    wins = [each for each in measures if each.says(words.SUCCESSES) and not each.says(words.MEANS)]
    if is_counted and len(wins) == 1 and all(each.says(words.MEANS) for each in measures if each not in wins):
        measures = wins  # a rate beside them follows from them
    elif spreads and (means := [each for each in measures if each.says(words.MEANS)]):
        measures = means
    if len(measures) == 1:
        layout.assign("outcome", measures)
        return
    if not measures:
        texts = [each for each in layout.others if not each.says(words.ARMS)]
        if len(texts) == 1 < len(layout.others) + len(layout.arms):
            layout.assign("outcome", texts)  # whose reader names the first cell that is no number
            return
        raise ValueError(
            f"none of the columns {listed([each.heading for each in layout.others])} holds numbers: to read words, name "
            "their column with --outcome, and say what each is worth with --values, as in --values bad=0 good=1"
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
    if any(each.is_headed(words.ARMS) or each.says(words.MEASURES) for each in numbers):
        return False
    # Arms that are numbered would repeat more than outcomes do; or, if both are 0 or 1, there would be only two columns.
    sizes = [len(each.texts) for each in numbers]
    return 2 * min(sizes) > max(sizes) and (len(numbers) > 2 or 2 * min(sizes) > len(numbers[0].cells))


def _find_arms(layout: Layout, rows: int) -> Column:
    others = layout.others
    if exact := [each for each in others if each.is_headed(["arm"])]:
        return exact[0]
    undated = [each for each in others if each.kind != "date" and not each.is_headed(words.DATES)]
    varied = [each for each in undated if len(each.texts) > 1 and not each.is_headed(words.METRICS)]
    headed = [
        each
        for each in varied
        if each.is_headed(words.ARMS)
        or (each.kind == "text" and each.says(words.SURE_ARMS | words.LIKELY_ARMS))
    ]
    texts = [
        each
        for each in varied
        if each.kind == "text" and each not in headed and not _holds_items(each) and not _is_file(each)
    ]
    companions = words.COUNTS | words.FREQUENCIES | words.SIZES | words.TRIALS | words.FAILURES | words.MEANS
    numbers = [
        each
        for each in layout.numbers()
        if each in varied and not each.is_headed(companions) and not any(map(each.says, _SPREADS.values()))
    ]
    if any(not each.is_headed(["name", "label"]) and not each.is_unnamed for each in headed):
        candidates = headed + [each for each in texts if each.is_unnamed]
    else:  # a name may as well be a task's or a person's
        candidates = headed + texts or numbers
    if len(candidates) > 1:
        few = [
            each for each in candidates if len(each.texts) <= _MANY or (each.says(words.SURE_ARMS))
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


def settle_counts(layout: Layout, sheet: Sheet, options: Options) -> None:
    """Find the columns that say how many outcomes a row stands for, and how they spread."""
    roles = layout.roles
    if layout.columns or layout.tallies:
        return
    sizes = layout.numbers(words.COUNTS | words.FREQUENCIES) or layout.numbers(words.SIZES | words.TRIALS)
    sizes = [
        each
        for each in sizes
        if each.is_headed(words.COUNTS | words.FREQUENCIES | words.SIZES | words.TRIALS)
        or each.says(words.COUNTS | words.TRIALS | {"n", "num"})
    ]
    sizes = [each for each in sizes if each.is_headed(["count"])] or sizes
    if "successes" in roles or "trials" in roles:
        roles["trials"] = roles.get("trials") or roles.pop("count", None)  # type: ignore[assignment]
        if not roles["trials"] and not layout.assign("trials", sizes):
            raise ValueError("successes need a column of trials: name it with --trials")
        return
    outcome = roles["outcome"]
    for role, vocabulary in _SPREADS.items():
        found = layout.numbers(vocabulary)
        own = [
            each
            for each in found
            if words.fold(outcome.heading).replace("mean", "").strip() in words.fold(each.heading)
        ]
        if not _SPREADS.keys() & roles.keys() and ("count" in roles or sizes) and not options.values:
            layout.assign(role, own or [each for each in found if each.is_headed(vocabulary)])
    if _SPREADS.keys() & roles.keys():
        if "count" not in roles and not layout.assign("count", sizes):
            raise ValueError("means and their spread need a column of counts: name it with --count")
    elif "count" not in roles:
        _settle_meaning(layout, sheet, sizes, has_words=bool(options.values))


def _settle_meaning(layout: Layout, sheet: Sheet, sizes: list[Column], has_words: bool) -> None:
    """A count beside an outcome may be its frequency, the trials that it is out of, or the size of a mean."""
    outcome, failures = layout.roles["outcome"], layout.numbers(words.FAILURES)
    if outcome.says(words.SUCCESSES) and len(failures) == 1 and not sizes and not has_words:
        layout.roles = {
            "successes": layout.roles.pop("outcome"),
            "failures": layout.take(failures[0]),
        } | layout.roles
        return
    for size in sizes:
        is_count = size.is_headed(words.COUNTS | words.FREQUENCIES)
        if size.is_headed(words.FREQUENCIES) or not len(sheet) or (has_words and is_count):
            layout.assign("count", sizes if is_count else [])
            return
        values, counts = sheet.numbers([size] * has_words + [outcome] * (not has_words) + [size], [size])
        known = ~np.isnan(values + counts)
        arms, cells = (
            groups(layout.arms, len(sheet))[known],
            groups(
                [
                    *layout.arms,
                    outcome,
                    *(each for each in layout.others if each.kind != "number" or _holds_items(each)),
                ],
                len(sheet),
            )[known],
        )
        values, counts = values[known], counts[known]
        if is_count and ((counts % 1 > 0) | (counts < 0)).any():
            layout.assign("count", [size])  # whose reader names the row
            return
        is_binary, has_repeats = np.isin(values, (0, 1)).all(), len(np.unique(arms)) < len(arms)
        may_be_wins = (
            not has_words
            and ((values % 1 == 0) & (values >= 0) & (values <= counts)).all()
            and (counts > 1).any()
        )
        may_be_wins &= not (is_binary and has_repeats)
        holders = np.unique([values, arms], axis=1)[0]
        is_shared = 2 * np.isin(values, holders[1:][holders[1:] == holders[:-1]]).sum() >= len(values)
        is_scale = has_repeats and (is_binary or (is_shared and len(np.unique(cells)) == len(cells)))
        may_be_means = not is_scale and not has_words and (counts > 1).all()
        signs = (
            may_be_wins,
            size.is_headed(["trials", "attempts"]),
            outcome.says(words.SUCCESSES) and not is_scale,
        )
        if len(sizes) == 1 and sum(signs) > 1:
            layout.roles = {
                "successes": layout.roles.pop("outcome"),
                "trials": layout.take(size),
            } | layout.roles
            return
        if is_count and len(sizes) == 1 and (is_scale or not (may_be_wins or may_be_means)):
            layout.assign("count", [size])
            return
        is_rate = may_be_means and ((values >= 0) & (values <= 1)).all()
        if (
            is_count
            or size.is_headed(["n", "num", "total"])
            or may_be_wins
            or (may_be_means and (not has_repeats or outcome.says(words.MEANS)))
        ):
            readings = {
                f"{flag('successes', outcome.heading)} {flag('trials', size.heading)}": may_be_wins
                and "for successes out of trials",
                f"{flag('outcome', outcome.heading)} {flag('trials', size.heading)}": is_rate
                and "for rates of success",
                flag("count", size.heading): "if it says how often each outcome occurred",
                flag("ignore", size.heading): "if each row is one outcome",
            }
            means = " (means need a column of standard deviations too)" * bool(
                may_be_means and not may_be_wins
            )
            raise Doubt(
                f"cannot tell what {size!r} counts{means}",
                {flags: meaning for flags, meaning in readings.items() if meaning},
            )


def refuse_pooling(layout: Layout, sheet: Sheet, values: np.ndarray) -> None:
    """Refuse to pool rows that seem to measure different things. `values` has an outcome for each row."""
    for column in layout.others:
        if (
            not (column.kind == "text" or column.is_headed(words.METRICS))
            or not 1 < len(column.texts) <= _MANY
        ):
            continue
        is_named = column.is_headed(words.METRICS) or 2 * sum(
            words.says(text, words.MEASURES) for text in column.texts
        ) > len(column.texts)
        sizes = [abs(values[(column.codes == code) & ~np.isnan(values)]) for code in range(len(column.texts))]
        ranges = np.array(
            [(each.min(), each.max()) for each in sizes if each.any() and len(each) > 1]
        ).reshape(-1, 2)
        is_apart = (
            len(ranges) > 1 and ranges[:, 0].max() > 10 * ranges[:, 1].min() and not _holds_items(column)
        )
        # A column that only describes the arms, as a model's size does, pools nothing.
        splits_arms = groups([*layout.arms, column], len(sheet)).max() > groups(layout.arms, len(sheet)).max()
        if (is_named or is_apart) and splits_arms:
            readings = {flag("where", f"{column.heading}={text}"): "" for text in column.texts[:6]}
            raise Doubt(
                f"{column!r} seems to tell different measures apart",
                readings | {flag("ignore", column.heading): "to pool them"},
            )


def items_of(layout: Layout, sheet: Sheet) -> str | None:
    """What `pair` could be, if the arms seem to have answered the same items."""
    if layout.columns:
        labels = [each.heading for each in layout.others if _holds_items(each) or each.kind == "text"]
        return "column" if layout.arms else next(iter(labels), "row")
    arms = groups(layout.arms, len(sheet))
    for column in layout.others if layout.roles.keys() == {"outcome"} and len(sheet) else ():
        if column.kind == "text" or (_holds_items(column) and not column.is_unnamed):
            cells = groups([*layout.arms, column], len(sheet)).max() + 1
            is_single = cells == len(sheet) or (column.says(words.ITEMS) and len(column.texts) >= 5)
            if (
                is_single
                and len(column.texts) > 2
                and cells >= max(1.5, 0.5 * (arms.max() + 1)) * len(column.texts)
            ):
                return column.heading
    return None


def _holds_items(column: Column) -> bool:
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
        and len(column.texts) == len(column.cells) > 4
        and column.texts[:5] in (list("01234"), list("12345"))
    )


def _is_file(column: Column) -> bool:
    return column.heading == words.FILE


def _and(columns: list[Column]) -> str:
    return f"the columns {', '.join(map(repr, columns[:-1][:8]))} and {columns[-1]!r}"
