"""Checks of what a user gives to a live experiment."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from varde_jax.bandit.goals import SIGNS, Goal, goal_on_outcomes
from varde_jax.bandit.method import Method
from varde_jax.bandit.methods.auto_varde import auto_varde
from varde_jax.bandit.methods.linear_varde import linear_varde
from varde_jax.bandit.problems import MOST_ARMS
from varde_jax.bandit.stopping.wrapper import FixedConfidence, checked_bounds
from varde_jax.core import checks
from varde_jax.data.model import Outcomes
from varde_jax.data.names import clean_name
from varde_jax.engine.job import MOST_STEPS
from varde_jax.live.record import Record


def settings_of(
    arms: object, budget: object, better: str, seed: object, goal: object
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


def new_record(
    arms: object,
    method: object,
    goal: object,
    budget: object,
    better: str,
    bounds: object,
    least_share: object,
    rarity: object,
    seed: object,
) -> Record:
    """The record before any ask, from the arguments of `Live`."""
    record = Record.empty(*settings_of(arms, budget, better, seed, goal))
    record.least_share, record.bounds = checked_shares(least_share, record.names), bounds_of(bounds, method)
    record.rarity = checked_rarity(rarity)
    return record


def names_of(argument: str, value: object) -> list[str]:
    if isinstance(value, set | frozenset):
        raise ValueError(f"{argument} must be in a fixed order, which a set lacks: pass sorted({argument})")
    names = checks.items(argument, value, most=MOST_ARMS)
    for name in names:
        if not isinstance(name, str) or not name.strip():
            raise ValueError(
                f'{argument} takes names, which are text and not empty, such as "A": got {name!r}'
            )
    return names


def default_method(structure: object) -> Method:
    return linear_varde() if structure else auto_varde()


def checked_rarity(rarity: object) -> float | None:
    if rarity is not None and 0 < checks.number("rarity", rarity) < 1:
        raise ValueError(f"rarity is the n of 1 in n, so for a chance of {rarity} give {1 / rarity:g}")  # type: ignore[operator]
    return None if rarity is None else checks.number("rarity", rarity, low=1, high=1e8)


def checked_method(method: object) -> Method:
    if not isinstance(method, Method):
        raise ValueError(f"method must be a bandit method, such as bandit.auto_varde(), got {method!r}")
    if method.as_run:
        raise ValueError("as_run only reproduces the paper's experiments: use the method without it")
    if isinstance(method, FixedConfidence) and method.variances == "known":
        raise ValueError(
            "a live experiment has no true variances to tell: give them as numbers, one for each arm"
        )
    return method


def bounds_of(bounds: object, method: object) -> tuple[float, float] | None:
    """Those that were given, to the experiment or to its stopping rule."""
    own, rules = checked_bounds(bounds), method.bounds if isinstance(method, FixedConfidence) else None
    if own and rules and own != rules:
        raise ValueError(f"bounds are {own}, but the stopping rule has {rules}")
    return own or rules


def require_within(bounds: tuple[float, float] | None, outcomes: Any) -> None:
    if bounds:
        outcomes = np.asarray(outcomes, float)
        checks.refuse(
            "outcome",
            outcomes,
            (outcomes < bounds[0]) | (outcomes > bounds[1]),
            f"must be within the bounds {bounds}",
        )


def with_added(data: Outcomes, add: object) -> tuple[str, ...]:
    """The arms of a file, and those of the option `add`."""
    names = tuple(dict.fromkeys([*data.names, *map(clean_name, names_of("add", add))]))
    if len(names) < 2:
        found = f"only the arm {names[0]!r}" if names else "no arms yet"
        raise ValueError(f"{data.reading.files[0]} has {found}: name the other arms with the add option")
    return names


def checked_shares(shares: object, names: tuple[str, ...]) -> dict[str, float]:
    if not isinstance(shares := {} if shares is None else shares, Mapping):
        raise ValueError(f'least_share must map arms to shares, as in {{"control": 0.2}}, got {shares!r}')
    shares = {
        checks.choice("each arm of least_share", arm, names): checks.probability("each least share", share)
        for arm, share in shares.items()
    }
    if sum(shares.values()) >= 1:
        raise ValueError(f"the least shares must sum to less than 1, got {sum(shares.values()):g}")
    return shares
