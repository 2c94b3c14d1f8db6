"""A method on a real experiment: ask which arm to sample, and tell what it gave."""

import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, ValuesView
from dataclasses import replace
from typing import Any, Literal, Self, overload

import jax
import numpy as np

from varde_jax.bandit.data.outcomes import Outcomes, clean_name, read_outcomes
from varde_jax.bandit.goals import Best, Goal, check_own_goal
from varde_jax.bandit.live import file as live_file
from varde_jax.bandit.live.arguments import (
    checked_method,
    names_of,
    require_within,
    settings_of,
    unless_default,
)
from varde_jax.bandit.live.frame import Frame, origin_for
from varde_jax.bandit.live.learner import Learner
from varde_jax.bandit.live.record import Record
from varde_jax.bandit.live.standings import Standings, make_standings
from varde_jax.bandit.method import Method
from varde_jax.bandit.methods.auto_varde import auto_varde
from varde_jax.bandit.methods.uniform import Uniform
from varde_jax.bandit.run import FLOAT32_PULLS, check_method
from varde_jax.bandit.stopping.wrapper import FixedConfidence
from varde_jax.core import checks, precision, tracing
from varde_jax.engine.job import MOST_STEPS

MOST_AT_ONCE = 10**6
_FIRST_ROUNDS = 32
"""With no budget given, the method first plans for this many pulls of each arm."""

_HISTORY = 2000
"""A method that can resume from moments keeps the order of no more outcomes than this."""


class Live:
    """A bandit method that advises a real experiment, by the same `select` and `update` as `simulate`.

    Results may come late, in any order, or unasked. A method with a plan of its own, such as Sequential Halving,
    takes only results that it asked for, and asks ahead only to the end of its phase. A call that raises
    `ValueError` has changed nothing. Use an instance from one thread at a time.

    Args:
        arms: The names of 2 to 10⁶ arms.
        method: A bandit method. `auto_varde()` by default. Under `fixed_confidence` the experiment ends once it is
            `stopped`. Its proof then assumes normal outcomes, unless all are 0 or 1 or it has `bounds`.
        goal: What to find out, as in `gaussian`.
        budget: The most outcomes to ask for. Without one, asking never ends, and the method plans for 32 pulls an
            arm, doubled whenever that is reached.
        better: Whether larger or smaller outcomes are better.
        seed: It breaks ties. Fed the rewards of run 0 of `simulate` at this seed, the method makes its choices.

    >>> live = Live(["old", "new"], budget=100)
    >>> batch = live.ask(6)
    >>> sorted(batch)
    ['new', 'new', 'new', 'old', 'old', 'old']
    >>> live.tell(sorted(batch), [5.2, 4.9, 5.6, 4.1, 4.8, 4.4])
    >>> live.standings().leader
    'new'
    """

    _learner: Learner

    def __init__(
        self,
        arms: Iterable[str],
        method: Method | None = None,
        *,
        goal: Goal | None = None,
        budget: int | None = None,
        better: Literal["larger", "smaller"] = "larger",
        seed: int = 0,
    ) -> None:
        self._open(Record.empty(*settings_of(arms, budget, better, seed, goal)), method)

    @classmethod
    def from_csv(
        cls,
        path: str | os.PathLike[str],
        method: Method | None = None,
        *,
        add: Iterable[str] = (),
        pending: bool = False,
        goal: Goal | None = None,
        budget: int | None = None,
        better: Literal["larger", "smaller"] = "larger",
        seed: int = 0,
        **reading: Any,
    ) -> Self:
        """Take over an experiment from a file of its outcomes so far.

        Args:
            add: Arms that the file may not have yet.
            pending: Whether a row with an empty outcome is a pull still awaited. Otherwise it is refused.
            budget: As in `Live`. The file's outcomes count towards it.
            **reading: The options of `bandit.from_csv` that say how to read the file.
        """
        added = names_of("add", add)
        data = read_outcomes(path, pending=checks.flag("pending", pending), **reading)
        require_within(method, data.values)
        names = tuple(dict.fromkeys([*data.names, *map(clean_name, added)]))
        if len(names) < 2:
            found = f"only the arm {names[0]!r}" if names else "no arms yet"
            raise ValueError(f"{path} has {found}: name the other arms with the add option")
        live = cls.__new__(cls)
        live._open(_taken_over(Record.empty(*settings_of(names, budget, better, seed, goal)), data), method)
        return live

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], method: Method | None = None, *, goal: Goal | None = None
    ) -> Self:
        """The experiment that `save` wrote.

        A file holds no code, so give again any method but the default, and a goal of your own.
        """
        record, snapshot = live_file.read(path, unless_default(method), goal)
        live = cls.__new__(cls)
        live._open(record, method, snapshot)
        return live

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state as JSON. The old file stays until the new one is complete."""
        live_file.write(path, self._record, unless_default(self._method), self._learner)

    @property
    def names(self) -> tuple[str, ...]:
        """The arms."""
        return self._record.names

    @property
    def pending(self) -> Mapping[str, int]:
        """For each arm that has any, the pulls asked for and not yet told or cancelled."""
        pending = self._record.pending
        return {self.names[arm]: int(pending[arm]) for arm in np.flatnonzero(pending)}

    @property
    def stopped(self) -> bool:
        """Whether the rule of `fixed_confidence` has been met. Later results change neither this nor the answer."""
        return self._record.verdict is not None

    @property
    def available(self) -> int:
        """How many pulls can be asked for now. With nothing pending, 0 means that the experiment is over."""
        record = self._record
        if self.stopped:
            return 0
        if self._resumes:
            return max((record.budget or MOST_STEPS) - record.pulls, 0)
        return len(record.cancelled) + self._learner.planned_until - self._learner.step - len(record.queue)

    @overload
    def ask(self) -> str: ...
    @overload
    def ask(self, count: int) -> list[str]: ...
    @tracing.unchanging()
    def ask(self, count: int | None = None) -> str | list[str]:
        """The arm to sample next or, given a `count`, a list of that many. They are pending until told.

        Pending pulls count as made, and as having paid their arm's mean, which spreads a batch over the arms.
        """
        wanted = 1 if count is None else checks.integer("count", count, low=0, high=MOST_AT_ONCE)
        if wanted > self.available:
            raise ValueError(self._why_not(wanted))
        arms = [] if not wanted else self._ask_freely(wanted) if self._resumes else self._ask_by_plan(wanted)
        for arm in arms:
            self._record.pending[arm] += 1
        return self.names[arms[0]] if count is None else [self.names[arm] for arm in arms]

    @tracing.unchanging()
    def tell(self, arm: str | Iterable[str], outcome: float | Iterable[float]) -> None:
        """Report an arm's outcome, or a list of arms and the list of their outcomes: all are taken, or none.

        An outcome answers its arm's oldest pending pull, if it has one.
        """
        record, arms = self._record, self._indices(arm)
        told = list(outcome) if isinstance(outcome, Iterator | ValuesView) else outcome
        outcomes = checks.array("outcome", told, ndim=0 if isinstance(arm, str) else 1).reshape(-1)
        if len(outcomes) != len(arms):
            raise ValueError(f"there are {len(arms):,} arms but {len(outcomes):,} outcomes")
        require_within(self._method, outcomes)
        if not self._resumes:
            self._require_pending(
                arms, f"{self._kind} follows a plan, and takes only results that it asked for"
            )
        elif record.pulls + len(arms) > MOST_STEPS:
            raise ValueError(f"an experiment can hold at most {MOST_STEPS:,} outcomes")

        for index, value in zip(arms, outcomes.tolist(), strict=True):
            record.orderly &= bool(record.pending[index])
            record.pending[index] = max(record.pending[index] - 1, 0)
            record.totals.add(index, value)
            record.binary &= value in (0, 1)
            if self._resumes:
                self._learn(index, value)
            else:
                record.early.setdefault(index, deque()).append(value)
                # The plan gets its results in the order of its asks, as it would in a simulation.
                while record.queue and record.early.get(record.queue[0]):
                    first = record.queue.popleft()
                    self._learn(first, record.early[first].popleft())
        if (frame := self._frame(self._learner.frame)) != self._learner.frame:
            self._learner = self._rebuilt(frame)
        self._test()

    def cancel(self, arm: str | Iterable[str]) -> None:
        """Withdraw a pending pull of an arm, or of each arm in a list. Its share of the budget is free again."""
        arms = self._indices(arm)
        self._require_pending(arms, "only a pending pull can be cancelled")
        for index in arms:
            self._record.pending[index] -= 1
        if not self._resumes:
            self._record.cancelled += arms

    def standings(self) -> Standings:
        """The answer, the leader, the probability that it is the best arm, and each arm's count and mean."""
        record, leader, named = self._record, None, []
        if (seen := record.totals.count > 0).any():
            named = np.flatnonzero(self._learner.recommend() & seen).tolist()
            named = named if record.verdict is None else record.verdict
            leader = int(np.where(seen, record.rewards.mean, -np.inf).argmax())
            if isinstance(record.goal, Best):  # a plan may still wait for the first result of its answer
                named = [leader := named[0] if named else leader]
        standings = make_standings(
            self.names, record.totals, record.pending, leader=leader, sign=record.sign, binary=record.binary
        )
        chosen = {self.names[arm] for arm in named}
        answer = tuple(arm.name for arm in standings.arms if arm.name in chosen)
        return replace(standings, answer=answer, goal=record.goal, stopped=self.stopped)

    def __repr__(self) -> str:
        told, pending = self._record.totals.count.sum(), self._record.pending.sum()
        return f"<Live: {self._kind} on {len(self.names):,} arms, {told:,} outcomes, {pending:,} pending>"

    @tracing.unchanging()
    def _open(self, record: Record, method: Method | None, saved: live_file.Snapshot | None = None) -> None:
        self._record = record
        self._method = auto_varde() if method is None else checked_method(method)
        self._index = {name: index for index, name in enumerate(record.names)}
        self._float64 = bool(jax.enable_x64.value) or self._method.needs_float64
        size = len(record.names)
        # The methods' own warm starts go by the step, which suits only pulls that were made in turn.
        least = max(self._method.least_budget(size) // size, 1)
        self._least = MOST_STEPS if isinstance(self._rule, Uniform) else least

        frame = saved.frame if saved else self._frame(Frame(self._horizon(record.pulls), 0.0, False, False))
        check_own_goal(record.goal, np.arange(float(size)))
        check_method(self._method, record.goal, size, frame.budget)
        learner = Learner(self._method, record, record.seed, frame)
        learner.check()
        self._resumes = learner.can_resume()
        if not self._resumes and record.history is None:
            raise ValueError(
                f"{self._kind} follows a plan of its own, so it cannot take over from outcomes that it did not ask "
                "for: use a method such as auto_varde, or give this one a resume function"
            )
        if not self._resumes and record.budget is None:
            raise ValueError(f"{self._kind} follows a plan, so it needs a budget")
        self._learner = learner if saved and saved.restores(learner) else self._caught_up(learner)
        self._test()

    def _test(self) -> None:
        if not self.stopped and self._learner.is_over():
            self._record.verdict = np.flatnonzero(self._learner.recommend()).tolist()

    @property
    def _rule(self) -> Method:
        return self._method.method if isinstance(self._method, FixedConfidence) else self._method

    @property
    def _kind(self) -> str:
        return type(self._rule).__name__

    def _horizon(self, pulls: int) -> int:
        """The budget that the method is given, once there are `pulls` pulls."""
        if self._record.budget is not None:
            return self._record.budget
        first = max(_FIRST_ROUNDS * len(self.names), self._method.least_budget(len(self.names)))
        return min(first << (pulls // first).bit_length(), MOST_STEPS)

    def _frame(self, old: Frame) -> Frame:
        """How the learner should hold the outcomes so far."""
        record = self._record
        told = int(record.totals.count.sum())
        budget = max(old.budget, self._horizon(told))
        float64 = old.float64 or self._float64 or max(budget, told) > FLOAT32_PULLS
        float64 = float64 or precision.out_of_range(record.totals.spreads)
        if record.binary and record.sign > 0:
            return Frame(budget, 0.0, told > 0, float64)
        if record.binary:
            return Frame(budget, 0.0, False, float64, told > 0)
        if not tracing.is_ours(record.goal):  # which knows nothing of an origin
            return Frame(budget, 0.0, False, True)
        return Frame(budget, origin_for(record.rewards, record.goal, old.origin), False, float64)

    def _rebuilt(self, frame: Frame) -> Learner:
        return self._caught_up(Learner(self._method, self._record, self._record.seed, frame))

    def _caught_up(self, learner: Learner) -> Learner:
        """A new learner, told all that has happened. One by one, the outcomes round as in a simulation."""
        if self._record.history is None:
            learner.resume(self._record.rewards)
        for arm, outcome in self._record.history or ():
            learner.learn(arm, self._record.sign * outcome)
        return learner

    def _learn(self, arm: int, outcome: float) -> None:
        record = self._record
        self._learner.learn(arm, record.sign * outcome)
        if record.history is not None:
            record.history.append((arm, outcome))
            if self._resumes and len(record.history) > _HISTORY:
                record.history = None

    def _ask_freely(self, wanted: int) -> list[int]:
        record, learner = self._record, self._learner
        if (budget := self._horizon(record.pulls + wanted - 1)) > learner.frame.budget:
            learner = self._rebuilt(self._frame(learner.frame._replace(budget=budget)))
        arms, pending = [], record.pending
        if not pending.any() and (record.orderly or record.totals.count.min() >= self._least):
            arms = [learner.select()]
        orderly = record.orderly and len(arms) == wanted
        if len(arms) < wanted:
            pending = pending + np.bincount(arms, minlength=len(pending)) if arms else pending
            arms += learner.spread(record.rewards, pending, wanted - len(arms), self._least)
        self._learner, record.orderly = learner, orderly
        return arms

    def _ask_by_plan(self, wanted: int) -> list[int]:
        record = self._record
        again = record.cancelled[:wanted]
        more = wanted - len(again)
        new = self._learner.look_ahead(record.rewards, record.queue, more) if more else []
        del record.cancelled[:wanted]
        record.queue += new
        return again + new

    def _why_not(self, wanted: int) -> str:
        record, available = self._record, self.available
        if self.stopped:
            return "the stopping rule is met, so the experiment is over: standings() has its answer"
        pending = int(record.pending.sum())
        if (
            not self._resumes
            and (pending or available)
            and self._learner.planned_until < (record.budget or 0)
        ):
            return (
                f"{self._kind} can name {available:,} more pulls now, not {wanted:,}: its later choices depend on "
                "their results and on those pending"
            )
        if available:
            return f"the budget leaves {available:,} more pulls, not {wanted:,}"
        told = int(record.totals.count.sum())
        return (
            f"the budget is spent, as far as {self._kind} uses it: {told:,} outcomes, and {pending:,} pending"
        )

    def _indices(self, arm: Any) -> list[int]:
        names = names_of("arm", arm)
        for name in names:
            if name not in self._index:
                close = checks.nearest(name, self.names[:10_000])
                raise ValueError(f"there is no arm {name!r}" + f" (did you mean {close!r}?)" * bool(close))
        return [self._index[name] for name in names]

    def _require_pending(self, arms: list[int], rule: str) -> None:
        for arm, times in Counter(arms).items():
            if times > (pending := self._record.pending[arm]):
                raise ValueError(f"{rule}: {self.names[arm]!r} has {pending:,} pending, not {times:,}")


def _taken_over(record: Record, data: Outcomes) -> Record:
    """`record` with a file's outcomes, whose arms come first among its own."""
    for column, known in zip((*record.totals, record.pending), (*data.moments(), data.pending), strict=True):
        column[: len(known)] = known
    record.binary = bool(np.isin(data.values, (0, 1)).all())
    record.history, record.orderly = None, False
    return record
