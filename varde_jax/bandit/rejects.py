"""Methods that drop the worst arm, one at a time."""

import math
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from varde_jax.bandit.method import Arms, Method, Pull, after_warm_start, phase_at
from varde_jax.core import checks, table
from varde_jax.core.fences import materialise
from varde_jax.core.pytree import static
from varde_jax.core.random import Stream


def _harmonic(size: int) -> np.ndarray:
    """h(j) = 1/2 + Σ 1/k over k = 2…j, at index j − 1."""
    return np.cumsum(1 / np.arange(1, size + 1)) - 0.5


@cache
def _phase_ends(size: int, budget: int, warm_start: bool) -> np.ndarray:
    """The pulls made by the end of each of Successive Rejects' phases."""
    # Exact where that is cheap, since a quotient that is a whole number must not be rounded up.
    h = (
        sum(Fraction(1, k) for k in range(1, size + 1)) - Fraction(1, 2)
        if size <= 64
        else _harmonic(size)[-1]
    )
    active = np.arange(size, 1, -1)
    each = np.array([math.ceil((budget - size) / (h * int(arms))) + warm_start for arms in active])
    return np.cumsum(np.diff(each, prepend=0) * active)


class Survivors(NamedTuple):
    """`order` lists the active arms first, in the order in which they are pulled; `active` marks them."""

    order: Array
    active: Array


class SuccessiveRejects(Method):
    def least_budget(self, size: int) -> int:
        return size if self.as_run else size + 1

    def phase_ends(self, size: int, budget: int) -> np.ndarray:
        return _phase_ends(size, budget, self.as_run)

    def init(self, arms: Arms, key: Array) -> Survivors:
        order = jnp.arange(arms.size, dtype=jnp.int32)
        if self.as_run:
            order = table.permutation(Stream.from_key(key), arms.size)
        return Survivors(order, jnp.ones(arms.size, bool))

    def select(self, state: Survivors, arms: Arms, key: Array) -> Array:
        phase, done = phase_at(self.phase_ends(arms.size, arms.budget), arms.step)
        return table.read(state.order, done % (arms.size - phase))

    def end_phase(self, state: Survivors, arms: Arms, phase: Array) -> Survivors:
        badness = jnp.where(state.active, -arms.moments.mean, -jnp.inf)
        worst = table.argmax(badness) if self.as_run else arms.size - 1 - table.argmax(badness[::-1])
        place = table.argmax((state.order == worst).astype(jnp.int32))
        order = jnp.where(jnp.arange(arms.size) < place, state.order, jnp.roll(state.order, -1))
        return Survivors(order, state.active & (jnp.arange(arms.size) != worst))

    def recommend(self, state: Survivors, arms: Arms) -> Array:
        return arms.leader(among=state.active)


def successive_rejects() -> SuccessiveRejects:
    """Successive Rejects (Audibert, Bubeck and Munos, COLT 2010).

    Phase k = 1…K−1 brings each active arm up to ⌈(T − K) / (h(K)·(K + 1 − k))⌉ pulls and drops the lowest
    mean, with h(K) = 1/2 + 1/2 + 1/3 + … + 1/K. The last arm is the answer. It needs T > K, and may leave a
    few pulls unused. Under `as_run` one more round comes first, and the budget cuts the last phase short.
    """
    return SuccessiveRejects()


class ContinuousRejectsState(NamedTuple):
    """Tables in which dropped arms can win no argmax, and totals over the dropped arms.

    Attributes:
        badness: Minus the mean of each active arm, and −∞ for the rest.
        need: Minus the pulls of each active arm, and the lowest integer for the rest.
        active: The number of active arms.
        spent: The pulls of all dropped arms.
        last: The pulls of the arm dropped last, which has the most.
    """

    badness: Array
    need: Array
    active: Array
    spent: Array
    last: Array


class ContinuousRejects(Method):
    aggressive: bool = static()

    def init(self, arms: Arms, key: Array) -> ContinuousRejectsState:
        tables = jnp.zeros(arms.size), jnp.zeros(arms.size, jnp.int32)
        return ContinuousRejectsState(*tables, jnp.int32(arms.size), jnp.int32(0), jnp.int32(0))

    def select(self, state: ContinuousRejectsState, arms: Arms, key: Array) -> Array:
        return after_warm_start(table.argmax(state.need), arms)

    def update(self, state: ContinuousRejectsState, arms: Arms, pull: Pull) -> ContinuousRejectsState:
        entries = -pull.stats.moments.mean, -pull.stats.count
        badness, need = table.write((state.badness, state.need), pull.arm, entries)
        worst = table.argmax(badness)
        worst_badness, pulls = table.read(badness, worst), table.read(arms.count, worst)
        if self.aggressive:
            others = (jnp.sum(jnp.where(badness > -jnp.inf, badness, 0)) - worst_badness) / (state.active - 1)
        else:
            rest = materialise(jnp.where(jnp.arange(arms.size) == worst, -jnp.inf, badness))
            others = table.read(badness, table.argmax(rest))

        h = table.read(jnp.asarray(_harmonic(arms.size), float), state.active - 1)
        used = h * (arms.step - state.spent) / (arms.budget - state.spent)
        drop = (state.active > 2) & (pulls > state.last) & (worst_badness - others > 1 / jnp.sqrt(used) - 1)
        drop &= (arms.step >= arms.size) & (arms.step < arms.budget)
        entries = jnp.where(drop, -jnp.inf, worst_badness), jnp.where(drop, jnp.iinfo(jnp.int32).min, -pulls)
        badness, need = table.write((badness, need), worst, entries)
        return ContinuousRejectsState(
            badness, need, state.active - drop, state.spent + drop * pulls, jnp.where(drop, pulls, state.last)
        )

    def recommend(self, state: ContinuousRejectsState, arms: Arms) -> Array:
        return arms.leader(among=state.badness > -jnp.inf)


def continuous_rejects(*, aggressive: bool = False) -> ContinuousRejects:
    """Continuous Rejects (Wang, Tzeng and Proutiere, NeurIPS 2023).

    It pulls the active arms in turn. Before any pull it may drop the worst, if its gap passes a threshold
    that falls as the budget is spent. It answers with the best active mean. The threshold assumes rewards on
    a scale of [0, 1].

    Args:
        aggressive: Measure the gap to the average of the other active arms (CR-A), not to the worst of them
            (CR-C).
    """
    return ContinuousRejects(checks.flag("aggressive", aggressive))
