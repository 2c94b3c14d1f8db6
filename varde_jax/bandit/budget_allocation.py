"""Optimal Computing Budget Allocation."""

import jax.numpy as jnp
from jax import Array

from varde_jax.bandit.plug_in import Field, PlugIn, checked
from varde_jax.core import table
from varde_jax.core.fences import materialise


class OCBA(PlugIn):
    def shares(self, field: Field) -> Array:
        """The share of all pulls that each arm is due."""
        ratios = field.each(lambda field: field.of_rivals(field.variance / field.gap**2, 0))
        squares = field.each(lambda field, ratios: ratios**2 / field.variance, tables=(ratios,))
        leader = materialise(jnp.sqrt(field.of_leader(field.variance) * table.total(squares)))

        def share(field: Field, leader: Array, whole: Array, ratios: Array) -> Array:
            return field.of_rivals(ratios, leader) / whole

        return field.each(share, leader, table.total(ratios) + leader, tables=(ratios,))

    def choose(self, field: Field, key: Array) -> Array:
        def shortfall(field: Field, pulls: Array, shares: Array) -> Array:
            return shares * pulls - field.count

        return table.argmax(field.each(shortfall, table.total(field.count) + 1, tables=(self.shares(field),)))


def ocba(*, prior_weight: float = 3.0, warm_start: int = 2, warm_share: float = 0.4) -> OCBA:
    """OCBA (Chen, Lin, Yücesan and Chick, 2000), one pull at a time.

    With L the leader, a rival is due pulls in proportion to rⱼ = vⱼ / (m_L − mⱼ)², and the leader to
    √(v_L·Σ rⱼ²/vⱼ). It pulls the "most starving" arm: the one furthest below its share of one more pull than
    have been made. It answers with the highest mean.

    The paper leaves tied means undefined; here they get the limit of a vanishing gap. Its variances are the
    sample's, which is `prior_weight=0`, and starves a Bernoulli arm that starts with zeros.

    Args:
        prior_weight: How many rewards' worth of the variance pooled over all arms is mixed into each arm's.
        warm_start: The rounds over all arms that come first, at least 2. They go on until some arm's rewards vary.
        warm_share: The least share of the budget for those rounds, rounded down to whole ones. The paper has none.
    """
    return OCBA(*checked(prior_weight, warm_start, warm_share))
