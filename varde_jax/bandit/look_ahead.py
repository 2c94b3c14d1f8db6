"""The asymptotically optimal allocation procedure, which looks one pull ahead."""

import jax.numpy as jnp
from jax import Array

from varde_jax.bandit.plug_in import Field, PlugIn, checked
from varde_jax.core import table

_TIED = 1e-5
"""Separations this close, relatively, are equal but for rounding."""


class AOAP(PlugIn):
    def choose(self, field: Field, key: Array) -> Array:
        # Only the leader or the closest rival can raise the least separation. Their gains are compared, and not
        # the raised values, whose difference float32 would lose in a long run.
        variance, count = field.of_leader(field.variance), field.of_leader(field.count)
        separations = field.each(_separations, variance, count)
        rival = jnp.maximum(table.argmin(separations), 0)
        least = table.read(separations, rival)

        by_leader = table.least(field.each(_gains_by_leader, variance, count, least, tables=(separations,)))
        its_variance, its_count = table.read((field.variance, field.count), rival)
        after = its_variance / (its_count + 1)
        by_rival = least * (after / its_count) / (after + variance / count)
        ceiling = table.least(table.each(_slacks, separations, least))
        return jnp.where(by_leader > jnp.minimum(by_rival, ceiling), field.leader, rival)


def _separations(field: Field, variance: Array, count: Array) -> Array:
    """Each rival's separation from a leader with this variance and count."""
    return field.of_rivals(field.gap**2 / (field.variance / field.count + variance / count), jnp.inf)


def _gains_by_leader(field: Field, variance: Array, count: Array, least: Array, separations: Array) -> Array:
    """How far above the least each separation would be after one more pull of the leader."""
    spread = field.variance / field.count + variance / (count + 1)
    return separations - least + separations * (variance / (count * (count + 1))) / spread


def _slacks(separations: Array, least: Array) -> Array:
    """How far above the least each separation is, leaving out those that tie with it."""
    slack = separations - least
    return jnp.where(slack > _TIED * least, slack, jnp.inf)


def aoap(*, prior_weight: float = 3.0, warm_start: int = 2, warm_share: float = 0.4) -> AOAP:
    """AOAP (Peng, Chong, Chen and Fu, 2018), with a flat prior on the means.

    With L the leader, a rival's separation is (m_L − mⱼ)² / (v_L/N_L + vⱼ/Nⱼ). It pulls the arm for which one
    more pull, with the means unchanged, makes the least separation largest. It answers with the highest mean.

    On discrete rewards the plain rule can pull one arm for ever, so ties are treated apart. Tied means get the
    limit of a vanishing gap, and rivals tied for the least separation do not cap each other's gain. Variances
    are estimated; `prior_weight=0` takes the sample's, which starves a Bernoulli arm that starts with zeros.

    Args:
        prior_weight: How many rewards' worth of the variance pooled over all arms is mixed into each arm's.
        warm_start: The rounds over all arms that come first, at least 2. They go on until some arm's rewards vary.
        warm_share: The least share of the budget for those rounds, rounded down to whole ones. The paper has none.
    """
    return AOAP(*checked(prior_weight, warm_start, warm_share))
