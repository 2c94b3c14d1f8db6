"""Checks of what a user gives to a live experiment."""

from collections import Counter
from typing import Any

from varde_jax.bandit.data.replay import SIGNS, goal_on_outcomes
from varde_jax.bandit.goals import Goal
from varde_jax.bandit.method import Method
from varde_jax.bandit.methods.auto_varde import auto_varde
from varde_jax.bandit.problems import MOST_ARMS
from varde_jax.bandit.stopping.wrapper import FixedConfidence
from varde_jax.core import checks
from varde_jax.engine.description import describe
from varde_jax.engine.job import MOST_STEPS


def settings_of(
    arms: Any, budget: Any, better: Any, seed: Any, goal: Any
) -> tuple[tuple[str, ...], int | None, str, int, Goal]:
    names = names_of("arms", arms)
    if len(names) < 2:
        raise ValueError(f'arms must be a list of at least two names, such as ["A", "B"], got {names!r}')
    if len(set(names)) < len(names):
        raise ValueError(f"arms must differ, but {Counter(names).most_common(1)[0][0]!r} is there twice")
    return (
        tuple(map(str, names)),
        None if budget is None else checks.integer("budget", budget, low=1, high=MOST_STEPS),
        checks.choice("better", better, SIGNS),
        checks.seed("seed", seed),
        goal_on_outcomes(goal, len(names), better),
    )


def names_of(argument: str, value: Any) -> list[str]:
    if isinstance(value, set | frozenset):
        raise ValueError(f"{argument} must be in a fixed order, which a set lacks: pass sorted({argument})")
    names = checks.items(argument, value, most=MOST_ARMS)
    for name in names:
        if not isinstance(name, str) or not name.strip():
            raise ValueError(
                f'{argument} takes names, which are text and not empty, such as "A": got {name!r}'
            )
    return names


def unless_default(method: Method | None) -> Method | None:
    """None for the default method, so that its files still open when a release changes its settings."""
    return None if method is None or describe(checked_method(method)) == describe(auto_varde()) else method


def checked_method(method: Any) -> Method:
    if not isinstance(method, Method):
        raise ValueError(f"method must be a bandit method, such as bandit.auto_varde(), got {method!r}")
    if method.as_run:
        raise ValueError("as_run only reproduces the paper's experiments: use the method without it")
    if isinstance(method, FixedConfidence) and method.variances == "known":
        raise ValueError(
            "a live experiment has no true variances to tell: give them as numbers, one for each arm"
        )
    return method


def require_within(method: Method | None, outcomes: Any) -> None:
    if isinstance(method, FixedConfidence) and method.bounds:
        outside = (outcomes < method.bounds[0]) | (outcomes > method.bounds[1])
        checks.refuse(
            "outcome", outcomes, outside, f"must be within the stopping rule's bounds {method.bounds}"
        )
