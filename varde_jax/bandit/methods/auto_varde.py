"""VarDE with nothing to tune: its temperatures are standard errors, and fall as the budget runs out."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from varde_jax.bandit.method import Arms, Method, Pull
from varde_jax.core import checks, table
from varde_jax.core.pytree import scale, static
from varde_jax.core.score import score

_SETTLED = 20
"""A rival counts as at most this many temperatures behind, so that its score cannot underflow."""

_FARTHEST = 1e12
"""The largest gap in pooled deviations, so that its square cannot overflow."""

_ABLATIONS = ("variance_only", "weights_only", "no_skew", "no_cooling")


class Pool(NamedTuple):
    """The deviations d of all rewards from their own arms' means: Σ d², and Σ d³ / Σ d².

    The ratio is in units of reward. In an exponential family it is the slope of the variance in the mean.
    """

    squares: Array
    skew: Array


def smooth_regret(margins: Array) -> Array:
    """Σ log(1 + exp(−z)) over the margins z = (m_L − m)/τ.

    Each term is the two-arm log-sum-exp less the leader's mean, in units of its τ. Its slope in z is therefore
    that of the regret itself in the gap.
    """
    return jnp.sum(jnp.log1p(jnp.exp(-margins)))


class AutoVarDE(Method):
    first_temperature: float = scale()
    last_temperature: float = scale()
    prior_weight: float = scale()
    ablation: str | None = static()

    def least_budget(self, size: int) -> int:
        return 2 * size

    def init(self, arms: Arms, key: Array) -> Pool:
        return Pool(jnp.zeros(()), jnp.zeros(()))

    def resume(self, arms: Arms, key: Array) -> Pool:
        return Pool(arms.moments.squares.sum(), jnp.asarray(0 if arms.skew is None else arms.skew, float))

    def update(self, state: Pool, arms: Arms, pull: Pull) -> Pool:
        moments = pull.stats.moments
        count = moments.count.astype(float)
        shift = (pull.centred_reward - moments.mean) / jnp.maximum(count - 1, 1)  # how far the mean moved
        added = jnp.where(moments.squares > 0, shift**2 * count * (count - 1), 0)
        squares = state.squares + added
        # Welford's update of the cubes, each term over the squares first: a cube could overflow.
        new, old = (part / jnp.where(squares > 0, squares, 1) for part in (added, moments.squares - added))
        return Pool(squares, state.skew * (1 - new) + shift * (new * (count - 2) - 3 * old))

    def select(self, state: Pool, arms: Arms, key: Array) -> Array:
        count, leader = jnp.maximum(arms.count, 1), arms.leader()
        pooled = state.squares / jnp.maximum(arms.step - arms.size, 1)
        per_unit = lax.rsqrt(jnp.where(pooled > 0, pooled, 1))
        gap = jnp.minimum((arms.moments.mean[leader] - arms.moments.mean) * per_unit, _FARTHEST)

        degrees = count - 1 + self.prior_weight
        shrunk = (arms.moments.squares * per_unit**2 + self.prior_weight) / degrees
        variance = shrunk + jnp.clip(state.skew * per_unit * gap, -shrunk / 2, 2 * shrunk[leader])
        variance = {"no_skew": shrunk, "weights_only": jnp.ones(arms.size)}.get(self.ablation or "", variance)
        # Were a rival as good as the leader, its gap would be noise: a few equal rewards must not settle it.
        squared_error = (variance * degrees + self.prior_weight * gap**2) / (degrees * count)
        squared_error += variance[leader] / count[leader]

        spent = 0.5 if self.ablation == "no_cooling" else jnp.minimum(arms.step / arms.budget, 1)
        coolness = (self.first_temperature / self.last_temperature) ** spent / self.first_temperature
        margins = jnp.minimum(gap * coolness * lax.rsqrt(squared_error), _SETTLED)
        is_leader = jnp.arange(arms.size) == leader
        squared = jnp.where(is_leader, 0, jax.grad(smooth_regret)(margins) ** 2)
        squared = jnp.where(is_leader, squared.sum(), squared)
        squared = jnp.ones(arms.size) if self.ablation == "variance_only" else squared

        scores = jnp.where(arms.count < 2, 1e30 * (2 - arms.count), squared * score(1.0, variance, count))
        return table.argmax(jnp.where(pooled > 0, scores, -arms.count))


def auto_varde(
    *, ablation: Literal["variance_only", "weights_only", "no_skew", "no_cooling"] | None = None
) -> AutoVarDE:
    """VarDE with one setting for all bandits. Shifting or scaling the rewards changes none of its choices.

    The decision variable has one entry for each rival j of the leader L: the smooth regret
    τⱼ·log(exp(mⱼ/τⱼ) + exp(m_L/τⱼ)) − m_L. After two rounds it pulls the arm with the largest
    wᵢ²·vᵢ / (Nᵢ(Nᵢ+1)), where wᵢ² sums the entries' squared slopes in mᵢ. It answers with the highest mean.

    - τⱼ is the standard error of the gap Δⱼ = m_L − mⱼ, times a factor that falls geometrically from 3.5 to
      0.4 over the budget. It therefore explores early, and settles the close calls late.
    - vⱼ is the variance that the arm would have were it as good as the leader. Its squared deviations get two
      samples' worth of the variance pooled over all arms. It then moves by Δⱼ times the pooled skew Σd³/Σd², by at
      least −vⱼ/2 and at most 2v_L. That keeps a Bernoulli arm alive after a few early zeros.
    - In τⱼ the squared deviations also get two samples' worth of Δⱼ², which makes the tails heavy at low counts.

    While no arm's rewards have varied, it pulls them in turn.

    Args:
        ablation: `"variance_only"` makes all influences equal, `"weights_only"` gives every arm the pooled
            variance, `"no_skew"` leaves the skew out, and `"no_cooling"` keeps the factor at its midway value.
    """
    return AutoVarDE(
        3.5, 0.4, 2.0, None if ablation is None else checks.choice("ablation", ablation, _ABLATIONS)
    )
