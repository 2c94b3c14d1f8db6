"""Stored files describe their problems and methods, so a description is part of the format.

After adding a constructor, record it with `python -m tests.study.test_descriptions`. An entry that changes stops
stored studies from resuming and live experiments from loading, and so needs a migration.
"""

import enum
import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from tests.test_contract import ARGUMENTS, DOMAINS, METHODS
from varde_jax import bandit, mdp, tree
from varde_jax.engine.description import describe

PINNED = Path(__file__).with_name("descriptions.json")


def descriptions():
    problems = {
        "bandit.gaussian": DOMAINS["bandit"][2],
        "bandit.bernoulli": bandit.bernoulli([0.5, 0.25]),
        "bandit.categorical": bandit.categorical([0, 2], [[0.5, 0.5], [0.25, 0.75]]),
        "tree.tabular": tree.tabular(np.full((2, 1, 2), 0.5), [[0], [1]], horizon=2, reward_stds=1),
        "mdp.river_swim": mdp.river_swim(3),
    }
    methods = {name: make(**ARGUMENTS.get(name, {})) for name, make in METHODS.items()}
    return {name: describe(each) for name, each in (problems | methods).items()}


def test_descriptions_are_the_pinned_ones():
    assert descriptions() == json.loads(PINNED.read_bytes())


def typed_at_a_prompt(source):
    space = {"__name__": "__main__"}
    exec(compile(source, "<stdin>", "exec"), space)
    return space["f"]


Side = enum.Enum("Side", "LEFT RIGHT")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({0}, {1}),
        (range(3), range(4)),
        (b"a", b"b"),
        (Path("a"), Path("b")),
        (Fraction(1, 3), Fraction(1, 4)),
        (Side.LEFT, Side.RIGHT),
        (1e9 + 0.1 * (np.arange(300) == 0), 1e9 + 0.1 * (np.arange(300) == 1)),
        (typed_at_a_prompt("f = lambda x: x + 1"), typed_at_a_prompt("f = lambda x: x + 2")),
        (typed_at_a_prompt("f = lambda x: x + 1"), typed_at_a_prompt("f = lambda x: x - 1")),
    ],
)
def test_values_that_differ_are_told_apart(first, second):
    assert json.dumps(describe(first)) != json.dumps(describe(second))


def test_a_docstring_or_a_comment_is_no_difference():
    def f(x):
        """One wording."""
        return x

    first = describe(f)

    def f(x):
        """Another."""
        return x  # as it was

    assert describe(f) == first


if __name__ == "__main__":
    lines = (f" {json.dumps(name)}: {json.dumps(each)}" for name, each in descriptions().items())
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
