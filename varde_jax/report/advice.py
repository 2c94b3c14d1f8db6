"""What to sample next and what the outcomes show, as text, as JSON data and as a figure."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from scipy.special import stdtrit

from varde_jax.bandit.goals import Above
from varde_jax.data.model import Reading
from varde_jax.live.standings import Difference, Standing, Standings, percent
from varde_jax.live.verdict import NOT_YET, Verdict
from varde_jax.report.tables import format_text
from varde_jax.stats.estimate import Estimate, of_share

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LISTED = 20
"""The table lists this many of the best arms, and any other that is to be sampled."""

_DRAWN = 40


class Advice(NamedTuple):
    """`arms` are to be sampled, out of a `batch` asked for; for paired outcomes, each on the same place of `items`."""

    reading: Reading
    standings: Standings
    arms: list[str]
    items: list[str] | None
    batch: int
    verdict: Verdict

    def as_data(self) -> dict[str, object]:
        """For JSON."""
        standings = self.standings
        paired = {
            "items": self.items,
            "differences": {name: each._asdict() for name, each in standings.differences.items()},
        }
        return {
            "read": dataclasses.asdict(self.reading),
            "next": self.arms,
            **{
                name: getattr(standings, name)
                for name in ("leader", "confidence", "tied", "answer", "right", "expected_loss")
            },
            **dataclasses.asdict(self.verdict),
            "adjusted": standings.adjusted,
            "predicted": standings.predicted,
            "effects": {
                factor: {level: each and each._asdict() for level, each in levels.items()}
                for factor, levels in standings.effects.items()
            },
            "arms": [arm._asdict() for arm in standings.arms],
            "chances": standings.chances,
            **(paired if self.items is not None else {}),
        }

    def __str__(self) -> str:
        standings, plan = self.standings, Counter(self.arms)
        listed = [arm for place, arm in enumerate(standings.arms) if place < _LISTED or arm.name in plan]
        total, hidden = sum(arm.count for arm in standings.arms), len(standings.arms) - len(listed)
        note = f"{total:,} outcomes of {len(standings.arms):,} arms; {self.reading.better} is better."
        note += f" {hidden:,} more arms are in --json." * bool(hidden)
        reading = map(_shown, str(self.reading).split("\n"))
        return "\n".join(
            [
                *reading,
                "",
                self._next(),
                _shown(str(standings)),
                *self._stopping(),
                "",
                self._table(listed),
                *self._effects(),
                "",
                note,
            ]
        )

    def figure(self) -> "Figure":
        """The best arms with their 95% intervals. For paired outcomes, those of their differences from the leader."""
        from varde_jax.plot import intervals, style  # here, since matplotlib is slow to import

        standings = self.standings
        rows = {arm.name: standings.differences.get(arm.name, arm) for arm in standings.arms[:_DRAWN]}
        points = {}
        for name, row in rows.items():
            if self.items is not None and name == standings.leader:
                points[name] = Estimate(0, 0, 0, 0)
            elif row.mean is not None:
                points[name] = _interval(
                    row.mean, row.stderr, row.count, is_share=self.items is None and self.reading.is_binary
                )
        if not points:
            raise ValueError("there are no outcomes to draw")
        figure, (ax,) = style.panels(1, 1, (7, 1.3 + 0.25 * len(points)))
        intervals({"": points}, ax=ax)
        what = "mean" if self.items is None else "difference from the leader"
        shown = f"the best {len(points)} of {len(standings.arms):,} arms; " * (len(standings.arms) > _DRAWN)
        ax.set_xlabel(f"{what}, with 95% interval\n({shown}{self.reading.better} is better)")
        columns = self.reading.columns
        ax.set_title(style.literal(", ".join(columns.get("outcome") or columns.get("successes") or ())))
        if self.items is not None or isinstance(standings.goal, Above):
            ax.axvline(getattr(standings.goal, "threshold", 0), **style.BOUND)
        return figure

    def _next(self) -> str:
        if not self.arms:
            return "Sample nothing more: the budget is spent."
        if self.items is not None:
            items: dict[str, list[str]] = {}
            for arm, item in zip(self.arms, self.items, strict=True):
                items.setdefault(arm, []).append(_shown(item))
            plan = "; ".join(f"{_shown(arm)} on {', '.join(own)}" for arm, own in items.items())
        elif self.batch == 1:
            plan = _shown(self.arms[0])
        else:
            plan = ", ".join(f"{_shown(arm)} ({times:,})" for arm, times in Counter(self.arms).most_common())
        if len(self.arms) < self.batch:
            plan += f"\nThe budget leaves {len(self.arms):,} of the {self.batch:,} asked for."
        return f"To go on, sample next: {plan}" if self.verdict else f"Sample next: {plan}"

    def _stopping(self) -> Iterator[str]:
        if self.standings.leader is None:
            return
        doubts = tuple(each for each in self.verdict.doubts if each not in self.standings.doubts)
        text = str(dataclasses.replace(self.verdict, doubts=doubts))
        yield from map(
            _shown, (text if self.arms else text.replace(NOT_YET, "It is not proven", 1)).split("\n")
        )
        if (loss := self.standings.expected_loss) is not None:
            yield f"Stopping now is expected to lose {loss:.2g} against the best answer."

    def _effects(self) -> list[str]:
        effects = {
            (factor, level): each
            for factor, own in self.standings.effects.items()
            for level, each in own.items()
        }
        reaches = [each.high - each.mean for each in effects.values() if each and each.high > each.mean]
        digits = min(max(1 - math.floor(math.log10(min(reaches, default=1))), 0), 17)
        rows = [
            [_shown(factor), _shown(level), *cells]
            for (factor, level), each in effects.items()
            for cells in [
                ("not yet known", "")
                if each is None
                else (f"{each.mean:+z.{digits}f}", f"{each.low:+z.{digits}f} to {each.high:+z.{digits}f}")
                if any(each)
                else ("reference", "")
            ]
        ]
        return ["", format_text(["factor", "level", "effect", "95% interval"], rows)] if rows else []

    def _table(self, listed: list[Standing]) -> str:
        standings, plan = self.standings, Counter(self.arms)
        differences = [standings.differences.get(arm.name) for arm in listed]
        digits = _decimals([*listed, *filter(None, differences)])

        def numbers(rows: Sequence[Standing | Difference | None], name: str) -> list[str]:
            return [
                "" if (value := getattr(row, name, None)) is None else f"{value:z.{digits}f}" for row in rows
            ]

        columns = {
            "arm": [_shown(arm.name) for arm in listed],
            "outcomes": [f"{arm.count:,}" for arm in listed],
            "mean": numbers(listed, "mean"),
            "std. error": numbers(listed, "stderr") * (self.items is None),
            "predicted": [
                f"{standings.predicted[arm.name]:z.{digits}f}" if arm.name in standings.predicted else ""
                for arm in listed
                if standings.predicted
            ],
            "shared items": [f"{each.count:,}" if each else "" for each in differences],
            "less the leader": numbers(differences, "mean"),
            "its std. error": numbers(differences, "stderr"),
            "chance of best": [percent(standings.chances[arm.name]) for arm in listed if standings.chances],
            "pending": [f"{arm.pending:,}" if arm.pending else "" for arm in listed],
            "next": [f"{plan[arm.name]:,}" if plan[arm.name] else "" for arm in listed],
        }
        columns = {heading: cells for heading, cells in columns.items() if any(cells)}
        return format_text(list(columns), zip(*columns.values(), strict=True))


def _interval(mean: float, stderr: float | None, count: int, *, is_share: bool) -> Estimate:
    """Wilson's for a share, and else Student's. One outcome has none."""
    if is_share:
        return of_share(mean, count)
    reach = stdtrit(count - 1, 0.975) * stderr if count > 1 else 0
    return Estimate(mean, stderr, mean - reach, mean + reach)


def _decimals(rows: list[Standing | Difference]) -> int:
    """Enough to show two digits of the least standard error, or else six of the largest mean."""
    errors = [row.stderr for row in rows if row.stderr]
    size = min(errors) if errors else max((abs(row.mean or 0) for row in rows), default=0) / 1e4
    return min(max(1 - math.floor(math.log10(size)), 0), 17) if size else 0


def _shown(text: str) -> str:
    """Text as it is, unless it has a line break or a character that a terminal would act on."""
    return text if text.isprintable() else repr(text)
