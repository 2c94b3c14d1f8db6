"""A method on a real experiment: ask which arm to sample, and tell what it gave."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, ValuesView
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self, overload

import jax
import numpy as np
from numpy.typing import ArrayLike

from varde_jax.bandit.families import KnownVariances
from varde_jax.bandit.feedback import Pending, least_pulls
from varde_jax.bandit.goals import Goal, check_own_goal
from varde_jax.bandit.method import Method
from varde_jax.bandit.relabelling import at_arms
from varde_jax.bandit.rule import LazyRule
from varde_jax.bandit.stopping.wrapper import FixedConfidence
from varde_jax.bandit.suitability import check_method
from varde_jax.core import checks, tracing
from varde_jax.data.model import Reading
from varde_jax.engine.job import MOST_STEPS
from varde_jax.live import file as live_file
from varde_jax.live.arguments import (
    bounds_of,
    checked_method,
    default_method,
    names_of,
    new_record,
    require_within,
    settings_of,
    with_added,
)
from varde_jax.live.drift import adjusted, look
from varde_jax.live.frame import Frame, design_for, family_of, frame_for, guarded, horizon
from varde_jax.live.learner import Learner
from varde_jax.live.posterior import Posterior, by_draws
from varde_jax.live.record import Record
from varde_jax.live.running import Driven, Task, drive
from varde_jax.live.standings import Standings, leader_of, make_standings
from varde_jax.live.structure import Structure
from varde_jax.live.takeover import factors_of, read_file, take_over
from varde_jax.live.verdict import Verdict, standing_doubts, verdict_of

MOST_AT_ONCE = 10**6
_HISTORY = 2000
"""A method that can resume from moments keeps the order of no more outcomes than this."""


class Live:
    """A bandit method that advises a real experiment, by the same `select` and `update` as `simulate`.

    Results may come late, in any order, or unasked. A method with a plan of its own, such as Sequential Halving,
    takes only results that it asked for, and asks ahead only to the end of its phase. A call that raises
    `ValueError` has changed nothing. Use an instance from one thread at a time.

    Args:
        arms: The names of 2 to 10⁶ arms.
        method: A bandit method. By default `auto_varde()` or, with features, `linear_varde()`. Under `fixed_confidence`
            the experiment ends once it is `stopped`. With the proven threshold that takes all that `may_stop` does.
        goal: What to find out, as in `gaussian`.
        budget: The most outcomes to ask for. Without one, asking never ends, and the method plans for 32 pulls an
            arm, doubled whenever that is reached.
        better: Whether larger or smaller outcomes are better.
        bounds: The least and the largest outcome, for stopping rules that then assume nothing else.
        least_share: For some arms by name, such as a control, the least share of all pulls to give each.
        rarity: Outcomes as rare as 1 in so many could matter. A stop then waits until every arm has had enough to have
            shown them, and up to every other ask goes to that.
        features: [arms, d], or a DataFrame with the arms' names as its index. The method may then advise, and
            name, an arm that has never been tried.
        seed: It breaks ties. Fed the rewards of run 0 of `simulate` at this seed, the method makes its choices.

    Attributes:
        reading: How `from_csv` read the outcomes.

    >>> live = Live(["old", "new"], budget=100)
    >>> batch = live.ask(6)
    >>> sorted(batch)
    ['new', 'new', 'new', 'old', 'old', 'old']
    >>> live.tell(sorted(batch), [5.2, 4.9, 5.6, 4.1, 4.8, 4.4])
    >>> live.standings().leader
    'new'
    """

    _learner: Learner
    reading: Reading | None = None

    def __init__(
        self,
        arms: Iterable[str],
        method: Method | None = None,
        *,
        goal: Goal | None = None,
        budget: int | None = None,
        better: Literal["larger", "smaller"] = "larger",
        bounds: tuple[float, float] | None = None,
        least_share: Mapping[str, float] | None = None,
        rarity: float | None = None,
        features: ArrayLike | None = None,
        seed: int = 0,
    ) -> None:
        record = new_record(arms, method, goal, budget, better, bounds, least_share, rarity, seed)
        record.structure = (
            features if isinstance(features, Structure | None) else Structure.of(record.names, features)
        )
        self._open(record, method)

    @classmethod
    def from_factors(
        cls, factors: Mapping[str, Iterable[str]], method: Method | None = None, **options: Any
    ) -> Self:
        """An experiment with an arm for every combination of some factors' levels, whose effects may add up.

        Args:
            factors: The levels of each factor, by its name. An arm's name is its levels, joined by "/".
            **options: Those of `Live`, but for `features`.

        >>> Live.from_factors({"model": ["small", "large"], "prompt": ["plain", "steps"]}).names
        ('small/plain', 'small/steps', 'large/plain', 'large/steps')
        """
        structure: Any = Structure.of_factors(factors)
        return cls(structure.features, method, features=structure, **options)

    @classmethod
    def from_csv(
        cls,
        path: object,
        method: Method | None = None,
        *,
        add: Iterable[str] = (),
        pending: bool = False,
        goal: Goal | None = None,
        budget: int | None = None,
        better: Literal["larger", "smaller"] | None = None,
        bounds: tuple[float, float] | None = None,
        least_share: Mapping[str, float] | None = None,
        rarity: float | None = None,
        factorial: bool = False,
        block: str | Iterable[str] = (),
        cluster: str | Iterable[str] = (),
        any_order: bool = False,
        seed: int = 0,
        **reading: Any,
    ) -> Self:
        """Take over an experiment from a file of its outcomes so far.

        Args:
            path: A file, a DataFrame or a list of them, as in `bandit.from_csv`.
            add: Arms that the file may not have yet.
            pending: Whether a row with an empty outcome is a pull still awaited. Otherwise it is refused.
            budget: As in `Live`. The file's outcomes count towards it.
            better: As in `bandit.from_csv`.
            factorial: Take the columns that name an arm for factors, as in `from_factors`.
            block: Columns within whose values the arms are to be compared, or "row" for stretches of rows. By default,
                a column of times or batches.
            cluster: Columns whose values are the independent units. An arm's rows with one value count as their mean.
            any_order: The order of the rows means nothing, so it is not checked for drift.
            **reading: The options of `bandit.from_csv` that say how to read the file.
        """
        if reading.get("pair"):
            raise ValueError("paired outcomes are for bandit.Paired.from_csv")
        reading |= {"pending": checks.flag("pending", pending)}
        data, block = read_file(path, better, goal, block, cluster, bounds_of(bounds, method), **reading)
        structure = factors_of(data, names_of("add", add)) if checks.flag("factorial", factorial) else None
        names = with_added(data, structure.features if structure else add)
        record = new_record(
            names, method, goal, budget, data.reading.better, bounds, least_share, rarity, seed
        )
        record.structure = structure
        live = cls.__new__(cls)
        live.reading = take_over(record, data, block, has_order=not checks.flag("any_order", any_order))
        live._open(record, method)
        return live

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], method: Method | None = None, *, goal: Goal | None = None
    ) -> Self:
        """The experiment that `save` wrote.

        A file holds no code, so give again any method but the default, and a goal of your own. An experiment
        that an earlier release began goes on with today's rule.
        """
        record, method, snapshot = live_file.read(
            path, None if method is None else checked_method(method), goal
        )
        live = cls.__new__(cls)
        live._open(record, method, snapshot)
        return live

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state as JSON. The old file stays until the new one is complete."""
        live_file.write(path, self._record, self._method, self._learner)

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
            return max((record.budget or MOST_STEPS) - record.pulls - record.dropped_pulls, 0)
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
        self._record.timeline.ask(names := [self.names[arm] for arm in arms])
        return names[0] if count is None else names

    @tracing.unchanging()
    def tell(self, arm: str | Iterable[str], outcome: float | Iterable[float]) -> None:
        """Report an arm's outcome, or a list of arms and the list of their outcomes: all are taken, or none.

        An outcome answers its arm's oldest pending pull, if it has one.
        """
        self._tell(arm, outcome)

    def _tell(
        self, arm: str | Iterable[str], outcome: float | Iterable[float], *, in_turn: bool = False
    ) -> None:
        """Outcomes that are `in_turn` came one after another, and not as a batch."""
        record, arms = self._record, self._indices(arm, or_dropped=True)
        told = list(outcome) if isinstance(outcome, Iterator | ValuesView) else outcome
        outcomes = checks.array("outcome", told, ndim=0 if isinstance(arm, str) else 1).reshape(-1)
        if len(outcomes) != len(arms):
            raise ValueError(f"there are {len(arms):,} arms but {len(outcomes):,} outcomes")
        require_within(record.bounds, outcomes)
        if not self._resumes:
            self._require_pending(
                arms, f"{self._kind} follows a plan, and takes only results that it asked for"
            )
        elif record.pulls + len(arms) > MOST_STEPS:
            raise ValueError(f"an experiment can hold at most {MOST_STEPS:,} outcomes")

        names, values = (
            [each if isinstance(each, str) else self.names[each] for each in arms],
            outcomes.tolist(),
        )
        for part in (slice(place, place + 1) for place in range(len(arms))) if in_turn else [slice(None)]:
            record.timeline.ask(names[part] if in_turn else [])
            record.timeline.tell(names[part], values[part])
        for index, value in zip(arms, values, strict=True):
            record.add(index, value)
            if isinstance(index, str):
                continue
            if self._resumes:
                self._learn(index, value)
            else:
                record.early.setdefault(index, deque()).append(value)
                # The plan gets its results in the order of its asks, as it would in a simulation.
                while record.queue and record.early.get(record.queue[0]):
                    first = record.queue.popleft()
                    self._learn(first, record.early[first].popleft())
        look(record)
        if (frame := frame_for(self._method, record, self._learner.frame)) != self._learner.frame:
            self._learner = self._rebuilt(frame)
        elif self._is_adjusted:
            self._caught_up(self._learner)
        self._test()

    def cancel(self, arm: str | Iterable[str]) -> None:
        """Withdraw a pending pull of an arm, or of each arm in a list. Its share of the budget is free again."""
        arms = self._indices(arm, or_dropped=True)
        self._require_pending(arms, "only a pending pull can be cancelled")
        for index in arms:
            self._record.timeline.cancel(index if isinstance(index, str) else self.names[index])
            if isinstance(index, str):
                self._record.add_to_dropped(index, None)
            else:
                self._record.pending[index] -= 1
        if not self._resumes:
            self._record.cancelled += arms

    def add(self, arms: str | Iterable[str], features: ArrayLike | None = None) -> None:
        """Take in more arms, or bring dropped ones back with their outcomes. A stop is then open again.

        If the arms have features, give a row of them for each new one.
        """
        new, structure = names_of("arms", arms), self._record.structure
        if features is not None:
            if structure is None:
                raise ValueError("the other arms have no features, so these cannot have any")
            structure = replace(structure, features=structure.features | Structure.of(new, features).features)
        self._change_arms((*self.names, *new), structure)

    def drop(self, arms: str | Iterable[str]) -> None:
        """Ask no more for these arms, and leave them out of the standings. Their late results are still taken."""
        gone = set(self._indices(arms))
        self._change_arms(
            tuple(name for index, name in enumerate(self.names) if index not in gone), self._record.structure
        )

    def may_stop(self, delta: float = 0.05) -> Verdict:
        """Whether the answer is sure enough, by the proven rule of `fixed_confidence`, whatever the method.

        If you stop when it first is, the answer is wrong with probability below δ, however often you look. The arms
        must also win within their batches, and outcomes with no bounds must not be too skewed. It ignores features.

        Returns:
            A `Verdict`, which is true or false, and says what the guarantee assumes or what withholds a stop.
        """
        delta = checks.strict_probability("delta", delta)
        return self._verdict(delta, self._learner.is_sure(delta))

    def standings(self) -> Standings:
        """The answer, how sure it is, and each arm's count, mean and chance of being the best."""
        record, rewards, answer, drifts = (
            self._record,
            adjusted(self._record),
            self._answer(),
            self._record.timeline.drifts,
        )
        outcomes, predicted = rewards._replace(mean=record.sign * rewards.mean), {}
        if self._method.uses_features and rewards.count.any():
            model, origin, scores = self._learner.model(), self._learner.frame.origin, self._predicted()
            pairs = zip(self.names, (record.sign * scores).tolist(), strict=True)
            predicted = {name: value for name, value in pairs if np.isfinite(value)}
            is_told = isinstance(self._learner.family, KnownVariances)
            repeats = None if is_told else (rewards.count - 1).clip(0).sum()
            draws = model.draws(repeats, is_exact=self._is_exact) if model.is_ready else None
            goal = at_arms(record.goal, np.arange(len(scores)))
            beliefs = None if draws is None else by_draws(goal, origin + draws, answer)
        else:
            scores = np.where(rewards.count > 0, rewards.mean, -np.inf)
            is_binary = (
                record.binary
                and not drifts
                and bool(record.counts_successes or record.bounds or rewards.mean.any())
            )
            posterior = Posterior.of(rewards, is_binary=is_binary, sign=record.sign)
            beliefs = posterior and posterior.about(
                record.goal, leader_of(record.goal, scores, answer), answer
            )
        doubts = () if self.stopped else self.may_stop().doubts
        return replace(
            make_standings(
                self.names, outcomes, record.pending, record.goal, scores, answer, None if doubts else beliefs
            ),
            stopped=self.stopped,
            predicted=predicted,
            effects=record.structure.effects(self.names, outcomes)
            if record.structure and record.structure.factors
            else {},
            adjusted=drifts,
            doubts=doubts,
        )

    def run(
        self,
        function: Callable[[str], float],
        *,
        executor: Executor | None = None,
        workers: int | None = None,
        log: str | os.PathLike[str] | None = None,
        progress: bool = True,
    ) -> Standings:
        """Call `function(arm)` for each pull until the budget is spent or the experiment has stopped.

        If a call raises, or you interrupt, the calls under way are awaited and told, and then the error is raised.

        Args:
            function: Your own slow function, such as a simulator or an evaluation. It returns one outcome.
            executor: Where the calls run, such as a `ProcessPoolExecutor`. By default, in threads.
            workers: The calls under way at once. By default the executor's workers, or 1.
            log: A `.jsonl` file to which each outcome is written as it comes. The same call resumes from it, after
                a kill too, and `varde next` reads it.
            progress: Show a progress bar, once the work has taken three seconds.
        """
        record = self._record
        if record.budget is None and not isinstance(self._method, FixedConfidence):
            raise ValueError(
                "the experiment would never end: give it a budget, or a method with a stopping rule"
            )
        counts, means = np.array(
            [*zip(*record.totals[:2], strict=True), *(row[:2] for row in record.dropped.values())]
        ).T
        driven = Driven(
            fields=("arm",),
            arms={*self.names, *record.dropped},
            better=record.better,
            budget=record.budget,
            told=int(counts.sum()),
            total=counts @ means,
            pending=int(record.pending.sum()),
            logged=record.logged,
            ask=lambda: (self.ask(),) if self.available else None,
            check=partial(require_within, record.bounds),
            tell=self.tell,
            cancel=self.cancel,
            replay=self._replay,
        )
        drive(driven, function, executor, workers, log, progress)
        return self.standings()

    def __repr__(self) -> str:
        told, pending = self._record.totals.count.sum(), self._record.pending.sum()
        return f"<Live: {self._kind} on {len(self.names):,} arms, {told:,} outcomes, {pending:,} pending>"

    @tracing.unchanging()
    def _open(self, record: Record, method: Method | None, saved: live_file.Snapshot | None = None) -> None:
        self._record, record.bounds = record, bounds_of(record.bounds, method)
        self._method = default_method(record.structure) if method is None else checked_method(method)
        self._index = record.places
        size = len(record.names)
        self._least = least_pulls(self._method, size)

        budget, float64 = horizon(self._method, record, record.pulls), bool(jax.enable_x64.value)
        frame = saved.frame if saved else frame_for(self._method, record, Frame(budget, 0.0, False, float64))
        check_own_goal(record.goal, np.arange(float(size)))
        family = family_of(self._method, record, is_binary=False)
        check_method(
            self._method, record.goal, size, frame.budget, design_for(self._method, record, family), family
        )
        learner = Learner(self._method, record, record.seed, frame)
        learner.check()
        self._resumes = learner.can_resume()
        if not self._resumes and record.history is None:
            raise ValueError(
                f"{self._kind} follows a plan of its own, so it cannot take over from outcomes that it did not ask "
                "for: use a method such as auto_varde, or give this one a resume function"
            )
        if not self._resumes and record.least_share:
            raise ValueError(f"{self._kind} follows a plan of its own, so it cannot keep a least share")
        if not self._resumes and record.budget is None:
            raise ValueError(f"{self._kind} follows a plan, so it needs a budget")
        self._learner = learner if saved and saved.restores(learner) else self._caught_up(learner)
        self._test()

    def _change_arms(self, names: tuple[str, ...], structure: Structure | None) -> None:
        record = self._record
        if not self._resumes:
            raise ValueError(f"{self._kind} follows a plan of its own, so its arms cannot change")
        names = settings_of(names, record.budget, record.better, record.seed, record.goal)[0]
        changed = type(self).__new__(type(self))
        changed._open(replace(record.with_arms(names), structure=structure), self._method)
        vars(self).update(vars(changed))

    def _replay(self, tasks: list[Task], outcomes: list[float]) -> None:
        """Tell logged outcomes. A method with a plan must ask for them again, which it does in the same order."""
        arms = [arm for (arm,) in tasks]
        if self._resumes:
            return self._tell(arms, outcomes, in_turn=True)
        for arm, outcome in zip(arms, outcomes, strict=True):
            while arm not in self.pending and self.available:
                self.ask()
            self.tell(arm, outcome)
        return self.cancel([arm for arm, times in self.pending.items() for _ in range(times)])

    def _test(self) -> None:
        """A user's own rule is taken at its word, and a heuristic one or one on features until there is drift."""
        method = self._method
        if self.stopped or not isinstance(method, FixedConfidence):
            return
        is_over, drifts = self._learner.is_over(), self._record.timeline.drifts
        if not tracing.is_users(method.rule, "stops"):
            if drifts:
                is_over = bool(self.may_stop(method.delta))
            elif method.tests_features or method.threshold != "proven":
                is_over = is_over and not standing_doubts(self._record, method.delta)
            else:
                is_over = bool(self._verdict(method.delta, is_over))
        if is_over:
            self._record.verdict = np.flatnonzero(self._answer()).tolist()

    def _verdict(self, delta: float, is_sure: bool) -> Verdict:
        found = verdict_of(
            self._record, self._learner.family, guarded(delta, self._record), is_sure, self._answer
        )
        return replace(found, delta=delta)

    def _answer(self) -> np.ndarray:
        """As a mask. Only features speak for an arm that has no outcome, and only within the span of the others'."""
        record, is_seen = self._record, self._record.totals.count > 0
        if record.verdict is not None or not is_seen.any():
            return np.isin(np.arange(len(is_seen)), record.verdict or ())
        if record.timeline.drifts and not self._resumes:  # its plan has gone by the plain outcomes
            means = np.where(is_seen, adjusted(self._record).mean, -np.inf)
        elif not self._method.uses_features:
            return self._learner.recommend() & is_seen
        elif is_seen.all() or np.isfinite(means := self._predicted()).all():
            return self._learner.recommend()
        with jax.enable_x64(True):
            answer = at_arms(record.goal, np.arange(len(means))).answer(jax.numpy.asarray(means))
        return np.asarray(answer) & np.isfinite(means)

    def _predicted(self) -> np.ndarray:
        """Each arm's reward by the features, or −∞ where those say nothing yet."""
        record, model = self._record, self._learner.model()
        assert record.structure
        values = self._learner.frame.origin + np.asarray(model.exact.mean if self._is_exact else model.values)
        return np.where(record.structure.spanned(self.names, record.totals.count > 0), values, -np.inf)

    @property
    def _is_exact(self) -> bool:
        return getattr(self._rule, "model", None) != "approximate"

    @property
    def _is_adjusted(self) -> bool:
        """Whether the method is given means that allow for drift."""
        return self._record.timeline.drifts and self._resumes

    @property
    def _rule(self) -> Method:
        return self._method.method if isinstance(self._method, FixedConfidence) else self._method

    @property
    def _kind(self) -> str:
        return type(self._rule).__name__

    def _rebuilt(self, frame: Frame) -> Learner:
        return self._caught_up(Learner(self._method, self._record, self._record.seed, frame))

    def _caught_up(self, learner: Learner) -> Learner:
        """A new learner, told all that has happened. One by one, the outcomes round as in a simulation."""
        if self._is_adjusted:
            self._record.history, self._record.orderly = None, False
        if self._record.history is None:
            learner.resume(adjusted(self._record))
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
        if (budget := horizon(self._method, record, record.pulls + wanted - 1)) > learner.frame.budget:
            learner = self._rebuilt(frame_for(self._method, record, learner.frame._replace(budget=budget)))
        arms, pending = record.owed(wanted), record.pending
        record.orderly &= not arms
        # A lazy rule's own state depends on the order of the results, which only a simulated run's should.
        is_current = not isinstance(self._rule, LazyRule) and record.totals.count.min() >= self._least
        if not arms and not pending.any() and (record.orderly or is_current):
            arms = [learner.select()]
        orderly = record.orderly and len(arms) == wanted
        if len(arms) < wanted:
            pending = pending + np.bincount(arms, minlength=len(pending)) if arms else pending
            arms += learner.spread(Pending(pending, self._least, record.rewards.skew), wanted - len(arms))
        self._learner, record.orderly = learner, orderly
        return arms

    def _ask_by_plan(self, wanted: int) -> list[int]:
        record = self._record
        again = record.cancelled[:wanted]
        more = wanted - len(again)
        new = self._learner.look_ahead(record.queue, more) if more else []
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

    def _indices(self, arm: object, *, or_dropped: bool = False) -> list[Any]:
        """The arms' places. One that has been dropped has none, and stays a name."""
        names = names_of("arm", arm)
        for name in names:
            if name not in self._index and not (or_dropped and name in self._record.dropped):
                close = checks.nearest(name, self.names[:10_000])
                raise ValueError(f"there is no arm {name!r}" + f" (did you mean {close!r}?)" * bool(close))
        return [self._index.get(name, name) for name in names]

    def _require_pending(self, arms: list[Any], rule: str) -> None:
        for arm, times in Counter(arms).items():
            name, pending = (
                (arm, int(self._record.dropped[arm][-1]))
                if isinstance(arm, str)
                else (self.names[arm], self._record.pending[arm])
            )
            if times > pending:
                raise ValueError(f"{rule}: {name!r} has {pending:,} pending, not {times:,}")
