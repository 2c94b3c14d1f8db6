"""Methods built on the confidence radius √(a/N)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from varde_jax.bandit.method import Arms, IndexMethod, Method, Pull, after_warm_start
from varde_jax.core import checks, table
from varde_jax.core.fences import materialise
from varde_jax.core.pytree import scale


class UCBE(IndexMethod):
    a: float = scale()

    def index(self, arm: Arms) -> Array:
        return arm.moments.mean + jnp.sqrt(self.a / arm.count)


def ucb_e(*, a: float = 2.0) -> UCBE:
    """UCB-E (Audibert, Bubeck and Munos, COLT 2010): pull the largest mᵢ + √(a/Nᵢ), after one round.

    It answers with the highest mean.

    Args:
        a: The exploration parameter, in squared units of reward. The analysis tunes it to the instance.
    """
    return UCBE(checks.number("a", a, low=0))


class UGapEState(NamedTuple):
    """The arms' bounds, the next arm to pull, and the candidate with the least gap bound so far."""

    upper: Array
    lower: Array
    choice: Array
    answer: Array
    least_bound: Array


class UGapE(Method):
    a: float = scale()

    def init(self, arms: Arms, key: Array) -> UGapEState:
        zeros = jnp.zeros(arms.size)
        return UGapEState(zeros, zeros, jnp.int32(0), jnp.int32(0), jnp.array(jnp.inf, float))

    def select(self, state: UGapEState, arms: Arms, key: Array) -> Array:
        return after_warm_start(state.choice, arms)

    def update(self, state: UGapEState, arms: Arms, pull: Pull) -> UGapEState:
        mean, radius = pull.stats.moments.mean, jnp.sqrt(self.a / pull.stats.count)
        upper, lower = table.write((state.upper, state.lower), pull.arm, (mean + radius, mean - radius))
        first = table.argmax(upper)
        is_first = jnp.arange(arms.size) == first
        second = table.argmax(materialise(jnp.where(is_first, -jnp.inf, upper)))
        bounds = jnp.where(is_first, table.read(upper, second), table.read(upper, first)) - lower
        candidate = table.argmin(materialise(bounds))
        rival = jnp.where(candidate == first, second, first)
        choice = jnp.where(
            table.read(arms.count, candidate) <= table.read(arms.count, rival), candidate, rival
        )

        bound = table.read(upper, rival) - table.read(lower, candidate)
        better = (bound < state.least_bound) & (arms.step >= arms.size) & (arms.step < arms.budget)
        answer, least = (
            jnp.where(better, candidate, state.answer),
            jnp.where(better, bound, state.least_bound),
        )
        return UGapEState(upper, lower, choice, answer, least)

    def recommend(self, state: UGapEState, arms: Arms) -> Array:
        return jnp.where(state.least_bound < jnp.inf, state.answer, arms.leader())


def ugap_e(*, a: float = 2.0) -> UGapE:
    """UGapE (Gabillon, Ghavamzadeh and Lazaric, NeurIPS 2012), with a reward range of 1.

    With bounds U, L = m ± √(a/N), the candidate J has the least Bᵢ = max over j ≠ i of Uⱼ − Lᵢ. After one
    round it pulls J or the rival with the highest U, whichever has fewer pulls. It answers with the J of the
    step at which B was least.

    Args:
        a: The exploration parameter, in squared units of reward.
    """
    return UGapE(checks.number("a", a, low=0))
