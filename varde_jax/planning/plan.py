"""`plan`: the outcomes that an experiment needs, for each number of rounds."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from varde_jax.bandit.drawn import Prior
from varde_jax.bandit.goals import Best, Goal
from varde_jax.bandit.method import Method
from varde_jax.bandit.methods.auto_varde import auto_varde
from varde_jax.bandit.problems import Bandit
from varde_jax.bandit.rounds.wrappers import in_rounds
from varde_jax.bandit.stopping.wrapper import FixedConfidence
from varde_jax.core import checks
from varde_jax.core.protocol import Problem
from varde_jax.core.random import Stream
from varde_jax.data.model import Reading
from varde_jax.engine.job import MOST_STEPS
from varde_jax.engine.simulation import progress_bar, simulate
from varde_jax.planning.pilot import from_pilot
from varde_jax.planning.search import least_budget, rounded
from varde_jax.stats.estimate import Estimate, stacked

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEAST_ERROR = 0.001
_MOST_ROUNDS = 100


@dataclass(frozen=True, repr=False)
class Sizing:
    """What `plan` found. Each dict is by the number of rounds.

    Attributes:
        problem: The arms that were simulated. Those of a pilot are drawn afresh in every run.
        target: The error that was asked for.
        outcomes: The outcomes needed in all, or None if the most that were allowed are too few.
        errors: The error with those outcomes, or with the most, from runs that had no part in the search.
        curves: Every number of outcomes that was tried, and its error.
        reading: How a pilot's file was read.
    """

    problem: Problem
    target: float
    outcomes: dict[int, int | None]
    errors: dict[int, Estimate]
    curves: dict[int, dict[int, Estimate]]
    reading: Reading | None

    def __repr__(self) -> str:
        source = "on arms drawn as the pilot allows" if self.reading else "if the arms are as given"
        lines = [f"Outcomes for an error of at most {100 * self.target:g}%, {source}:"]
        lines.append(f"{'rounds':>6}  {'outcomes':>15}  error (95% interval)")
        for rounds, error in self.errors.items():
            needed = f"{found:,}" if (found := self.outcomes[rounds]) else f"> {max(self.curves[rounds]):,}"
            lines.append(f"{rounds:>6}  {needed:>15}  {error.mean:.2%} ({error.low:.2%} to {error.high:.2%})")
        lines.append(
            "That is for naming the leader at the end. A verdict of may_stop needs several times as many."
        )
        if self.reading:
            lines.append("These are new outcomes, of all arms together. The pilot's own are not counted.")
        return "\n".join(lines)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the error against the outcomes, with a line for each number of rounds, and return the axes."""
        from matplotlib.ticker import LogLocator, NullLocator  # here, because matplotlib is slow to import

        from varde_jax.plot import bands, style

        least = min(self.outcomes[rounds] or 0 for rounds in self.curves) / 6
        lines = {}
        for rounds, curve in self.curves.items():
            budgets = sorted(budget for budget in curve if budget >= least)
            errors = stacked([curve[budget] for budget in budgets]).scaled(100)
            lines[f"{rounds} round" + "s" * (rounds > 1)] = budgets, errors
        ax = bands(lines, ax=ax, marker="o")
        style.legend(ax, [ax.axhline(100 * self.target, **style.BOUND)], ["target"])
        ax.set(xscale="log", xlabel="outcomes", ylabel="error (%)", ylim=(0, None))
        steps = (1, 2, 5) if ax.get_xlim()[1] < 300 * ax.get_xlim()[0] else (1,)
        ax.xaxis.set(
            major_locator=LogLocator(subs=steps), major_formatter="{x:,.0f}", minor_locator=NullLocator()
        )
        return ax


def plan(
    arms: object,
    method: Method | None = None,
    *,
    error: float = 0.05,
    rounds: int | Iterable[int] = (1, 2, 3, 5),
    goal: Goal | None = None,
    better: Literal["larger", "smaller"] | None = None,
    most: int | None = None,
    runs: int | None = None,
    seed: int = 0,
    progress: bool = True,
    **reading: Any,
) -> Sizing:
    """How many outcomes an experiment in equal rounds needs, if its answer is to be wrong at most so often.

    It simulates `bandit.in_rounds` at a few budgets, and takes about the least whose error has its whole 95% interval
    under the target. From a pilot, each run draws its arms from the posterior, so the error is averaged over what the
    pilot leaves open. That is *assurance* (O'Hagan, Stevens and Campbell, Pharmaceutical Statistics 2005).

    Args:
        arms: A guess, as a bandit such as `bandit.bernoulli([0.05, 0.06])` or a drawn one; or a pilot, as a file, a
            DataFrame or a list of them. A pilot's outcomes are taken as normal, unless all are 0 or 1.
        method: What will choose each round's pulls. `auto_varde()` by default.
        error: The chance of a wrong answer to allow, from 0.001 to below 1.
        rounds: The numbers of rounds to compare, each from 1 to 100.
        goal: For a pilot, what to find out. Arms that may nearly tie need far fewer outcomes under `bandit.good`.
        better: For a pilot, as in `bandit.from_csv`.
        most: The most outcomes to try. By default 10⁹, or 10⁵ for arms whose rewards must be drawn one at a time.
        runs: The runs at each budget. By default 1,000/`error`, so that the interval reaches 6% of the error each way.
        **reading: The options of `bandit.from_csv` for reading a pilot, and `block`, `cluster` and `any_order`,
            as in `Live.from_csv`. A pilot is refused while another column could explain its differences.

    Returns:
        A record that prints as a table, with the `outcomes` for each number of rounds, and a `plot`.

    >>> from varde_jax import bandit
    >>> sizing = plan(bandit.gaussian([0.1, 0], 1), bandit.uniform(), error=0.05, rounds=1)
    >>> 1082 <= sizing.outcomes[1] <= 1250  # the closed form is 1,082
    True
    """
    target = checks.number("error", checks.strict_probability("error", error), low=LEAST_ERROR)
    counts = {
        checks.integer("each of rounds", each, low=1, high=_MOST_ROUNDS)
        for each in checks.items("rounds", rounds)
    }
    checks.integer("the number of entries in rounds", len(counts), low=1)
    fewest_runs = math.ceil(20 / target)
    runs = checks.integer("runs", 50 * fewest_runs if runs is None else runs, low=fewest_runs, high=10**9)
    seed, rule = checks.seed("seed", seed), auto_varde() if method is None else method
    if isinstance(rule, FixedConfidence):
        raise ValueError("a plan is for a fixed number of outcomes: give the method without fixed_confidence")
    methods = {count: in_rounds(rule, rounds=count) for count in sorted(counts)}
    problem, read = _problem(arms, goal, better, reading)
    example = problem.instance(Stream.from_seed(0).key()) if isinstance(problem, Prior) else problem
    fewest = max(rule.least_budget(len(example.means)), len(example.means), 2 * max(counts))
    usual = 10**9 if example.has_sums else 10**5
    most = checks.integer("most", max(usual, fewest) if most is None else most, low=fewest, high=MOST_STEPS)

    sizing, guess = Sizing(problem, target, {}, {}, {}, read), 100.0 * len(example.means)

    def measured(count: int, budget: int, seed: int) -> Estimate:
        result = simulate(problem, methods[count], budget=budget, runs=runs, seed=seed, progress=False)
        return result.estimate("error")

    def tried(count: int, budget: int) -> float:
        estimate = sizing.curves[count][budget] = measured(count, budget, seed)
        return estimate.high

    with progress_bar(len(methods), progress, unit=" plans") as bar:
        for count in methods:
            curve = sizing.curves[count] = {}
            upper = partial(tried, count)
            found = sizing.outcomes[count] = least_budget(upper, target, guess=guess, low=fewest, high=most)
            sizing.errors[count], guess = measured(count, found or most, seed ^ 1), found or most
            for budget in (rounded(guess * factor) for factor in (0.25, 0.5, 2)):  # for the plot
                if fewest <= budget <= most and all(not 0.75 < each / budget < 1.33 for each in curve):
                    upper(budget)
            bar.update()
    return sizing


def _problem(
    arms: object, goal: Goal | None, better: str | None, reading: dict[str, Any]
) -> tuple[Bandit | Prior, Reading | None]:
    if isinstance(arms, list | tuple) and any(isinstance(each, int | float) for each in arms):
        raise ValueError(
            "arms must be a pilot or a bandit: for a guess, give bandit.bernoulli(rates) or bandit.gaussian"
        )
    if not isinstance(arms, Problem):
        return from_pilot(arms, goal, better, **reading)
    if not isinstance(arms, Bandit | Prior):
        raise ValueError(f"arms must be a bandit or a pilot's file, got a {type(arms).__name__}")
    if isinstance(arms, Bandit) and isinstance(arms.goal, Best) and not arms.gaps().any():
        raise ValueError(
            "the arms are all equal, so any answer is right: guess the least difference worth finding"
        )
    for name, value in {"goal": goal, "better": better, **reading}.items():
        if value is not None:
            raise ValueError(
                f"{name} is only for a pilot's file: a bandit states its own goal, and needs no reading"
            )
    return arms, None
