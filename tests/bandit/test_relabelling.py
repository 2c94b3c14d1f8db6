"""Fields with an entry for each arm follow the arms."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import pytest

import varde_jax as vj
from varde_jax import bandit

PROBLEM = bandit.gaussian([0.3, 0.2, 0.1, 0.0], 0.4)
HINT = np.array([5.0, 0, 0, 0])


class Undeclared(bandit.Method):
    hint: Any

    def select(self, state, arms, key):
        return arms.step % arms.size

    def recommend(self, state, arms):
        return jnp.argmax(arms.mean + self.hint)


class Hinted(Undeclared):
    hint: Any = bandit.per_arm()


class Indexed(bandit.IndexMethod):
    prior: Any = bandit.per_arm()

    def index(self, arm):
        return self.prior["liking"]


def simulate(method):
    return vj.simulate(PROBLEM, method, budget=20, runs=200, record=["pulls"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("hint", [HINT, HINT.tolist()], ids=["array", "list"])
def test_a_declared_field_follows_the_arms(hint):
    assert simulate(Hinted(hint)).estimate("error").mean == 0


def test_an_index_sees_its_own_arms_entry():
    pulls = simulate(Indexed({"liking": np.array([0.0, 1, 3, 2])})).estimate("pulls").mean
    assert pulls.tolist() == [1, 1, 17, 1]


@pytest.mark.parametrize("seed", range(3))
def test_a_live_experiment_keeps_the_order_too(seed):
    live = bandit.Live(list("abcd"), Hinted(HINT[::-1]), budget=20, seed=seed)
    live.tell(list("abcd"), [0.4, 0.3, 0.2, 0.1])
    assert live.standings().leader == "d"


def test_a_wrong_length_is_refused():
    with pytest.raises(ValueError, match="hint must have one entry for each of 4 arms"):
        simulate(Hinted(HINT[:3]))


def test_an_undeclared_array_as_long_as_the_arms_is_flagged():
    class Global(Undeclared):
        def recommend(self, state, arms):
            return jnp.argmax(arms.mean + HINT)

    for method, culprit in [
        (Undeclared(HINT), "the field hint"),
        (Global(0.0), "an array that its code reads"),
    ]:
        with pytest.warns(UserWarning, match=f"{culprit} is as long as the 4 arms.*per_arm"):
            PROBLEM.prepare(method, 20)


@pytest.mark.filterwarnings("error")
def test_arrays_that_cannot_go_wrong_are_not_flagged():
    class InOrder(Undeclared):
        relabel = False

    PROBLEM.prepare(Undeclared(np.ones(4)), 20)
    assert simulate(InOrder(HINT)).estimate("error").mean == 0
