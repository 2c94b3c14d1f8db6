"""VarDE with nothing to tune: its temperatures are standard errors, and fall as the budget runs out."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from varde_jax.bandit.goals import Best, Goal, Good
from varde_jax.bandit.method import Arms, Method, Pull
from varde_jax.bandit.methods.margins import SETTLED, StoppingVarDE, squared_influence
from varde_jax.bandit.stopping.confidence import Confidence
from varde_jax.core import checks, table
from varde_jax.core.pytree import scale, static
from varde_jax.core.score import score

_FARTHEST = 1e12
"""The largest gap in pooled deviations, so that its square cannot overflow."""

_ABLATIONS = ("variance_only", "weights_only", "no_skew", "no_cooling")


class Pool(NamedTuple):
    """The deviations d of all rewards from their own arms' means: Σ d², and Σ d³ / Σ d².

    The ratio is in units of reward. In an exponential family it is the slope of the variance in the mean.
    """

    squares: Array
    skew: Array


class AutoVarDE(Method):
    first_temperature: float = scale()
    last_temperature: float = scale()
    prior_weight: float = scale()
    ablation: str | None = static()

    def serves(self, goal: Goal) -> bool:
        return True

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

    def for_stopping(self, confidence: Confidence) -> Method:
        if self.ablation:
            raise ValueError("the ablations of auto_varde are for a fixed budget")
        return StoppingVarDE(confidence)

    def select(self, state: Pool, arms: Arms, key: Array) -> Array:
        count, pooled = jnp.maximum(arms.count, 1), state.squares / jnp.maximum(arms.step - arms.size, 1)
        per_unit = lax.rsqrt(jnp.where(pooled > 0, pooled, 1))
        shrunk = (arms.moments.squares * per_unit**2 + self.prior_weight) / (count - 1 + self.prior_weight)

        spent = 0.5 if self.ablation == "no_cooling" else jnp.minimum(arms.step / arms.budget, 1)
        coolness = (self.first_temperature / self.last_temperature) ** spent / self.first_temperature
        weigh = self._for_the_best if type(arms.goal) is Best else self._for_any_goal
        squared, variance = weigh(arms, per_unit, shrunk, state.skew * per_unit, coolness)
        squared = jnp.ones(arms.size) if self.ablation == "variance_only" else squared

        scores = jnp.where(arms.count < 2, 1e30 * (2 - arms.count), squared * score(1.0, variance, count))
        return table.argmax(jnp.where(pooled > 0, scores, -arms.count))

    def _for_the_best(
        self, arms: Arms, per_unit: Array, shrunk: Array, skew: Array, coolness: Array
    ) -> tuple[Array, Array]:
        """Each arm's squared influence and its variance, in pooled units."""
        count, leader = jnp.maximum(arms.count, 1), arms.leader()
        gap = jnp.minimum((arms.moments.mean[leader] - arms.moments.mean) * per_unit, _FARTHEST)
        variance = self._moved(shrunk, skew * gap, shrunk[leader])
        # Were a rival as good as the leader, its gap would be noise: a few equal rewards must not settle it.
        degrees = count - 1 + self.prior_weight
        squared_error = (variance * degrees + self.prior_weight * gap**2) / (degrees * count)
        squared_error += variance[leader] / count[leader]

        margins = jnp.minimum(gap * coolness * lax.rsqrt(squared_error), SETTLED)
        is_leader = jnp.arange(arms.size) == leader
        squared = jnp.where(is_leader, 0, jax.grad(arms.goal.decision)(margins) ** 2)
        return jnp.where(is_leader, squared.sum(), squared), variance

    def _for_any_goal(
        self, arms: Arms, per_unit: Array, shrunk: Array, skew: Array, coolness: Array
    ) -> tuple[Array, Array]:
        goal = arms.goal
        if isinstance(goal, Good):
            goal, coolness = goal.replace(epsilon=goal.epsilon / 2), 2 * coolness
        count, claims = jnp.maximum(arms.count, 1).astype(float), goal.claims(arms.moments.mean)
        gap = jnp.clip(claims.margins(arms.moments.mean) * per_unit, -_FARTHEST, _FARTHEST)
        variance = self._moved(shrunk, skew * claims._shifts(arms.moments.mean) * per_unit, shrunk.max())
        fewest = jnp.minimum(claims._sides(count)[0], count)
        squared_error = sum(claims._sides(variance / count)) + 2 * gap**2 / (fewest * (fewest + 1))
        return squared_influence(goal, claims, gap * coolness * lax.rsqrt(squared_error)), variance

    def _moved(self, shrunk: Array, change: Array, typical: Array) -> Array:
        variance = shrunk + jnp.clip(change, -shrunk / 2, 2 * typical)
        return {"no_skew": shrunk, "weights_only": jnp.ones_like(shrunk)}.get(self.ablation or "", variance)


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

    It serves every goal. The decision variable then has an entry for each claim of the answer, such as "arm 2 beats
    arm 5", with that claim's margin as Δ. An arm's variance is taken at the mean that would fail its nearest claim.
    For `good(ε)` it takes ε/2 and half the temperature, which errs about an eighth less.

    Under `fixed_confidence` it needs no budget. A claim's margin is how far it has come towards its threshold,
    √(Z/β), in units in which the threshold is √(2β). The temperature falls from 2 to 0.1 as the weakest claim goes from
    0 to 1. No arm starves, since a claim that falls behind becomes the weakest.

    Args:
        ablation: `"variance_only"` makes all influences equal, `"weights_only"` gives every arm the pooled
            variance, `"no_skew"` leaves the skew out, and `"no_cooling"` keeps the factor at its midway value.
    """
    return AutoVarDE(
        3.5, 0.4, 2.0, None if ablation is None else checks.choice("ablation", ablation, _ABLATIONS)
    )
