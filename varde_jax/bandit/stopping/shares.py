"""The shares of the pulls that gather evidence for the weakest claim the fastest (Garivier and Kaufmann, 2016)."""

import jax.numpy as jnp
from jax import Array, lax

from varde_jax.bandit.claims import Beats, Claims, Sides
from varde_jax.bandit.families import Bounded, Family, Sample

_TINY = 1e-12


def optimal_shares(family: Family, claims: Claims, arms: Sample, *, fits: int = 2, steps: int = 3) -> Array:
    """w*, for `Sides` or for one arm that `Beats` its rivals. Tied arms share all the pulls evenly.

    With x pulls of a rival for each of the leader, normal arms give the evidence 1/(A + B/x) per leader's pull. Other
    arms nearly do, with the A and B that match the value and the slope at some x. The best ratios for those are
    x = B/(z − A), where z solves Σ A·B/(z − A)² = 1. It starts from the ratios of `arms.count`, and fits again at
    each answer: a fixed point is w* itself.

    Args:
        fits: How often to fit. Normal arms need one.
        steps: Newton's steps for z in each.
    """
    margins = claims.margins(arms.mean)
    tied = claims._by_arm(jnp.asarray(margins <= 0, float)) > 0
    if isinstance(claims, Sides):
        rates = claims._evidence(family, arms._replace(count=jnp.ones_like(arms.count)))
        ratios = claims._by_arm(jnp.where(jnp.isinf(rates).all(), 1, 1 / rates))
    else:

        def refit(_: Array, ratios: Array) -> Array:
            return _ratios(family, claims, arms._replace(count=ratios), steps)

        ratios = lax.fori_loop(0, fits if isinstance(family, Bounded) else 1, refit, arms.count)
    ratios = jnp.where(tied.any(), tied, ratios)
    return ratios / ratios.sum()


def _ratios(family: Family, claims: Beats, arms: Sample, steps: int) -> Array:
    (leader, rivals), gap = claims._sides(arms), claims.margins(arms.mean)
    ratio, fall = rivals.count / leader.count, family.fall(leader, rivals, gap, claims.slack)
    of_leader, of_rival = family.divergence(leader, -fall), family.divergence(rivals, gap - fall)
    evidence = of_leader + ratio * of_rival
    counts = claims.made & (gap > 0) & jnp.isfinite(evidence)
    a, b = (jnp.where(counts, part / evidence / evidence, 0) for part in (of_leader, ratio**2 * of_rival))
    a, b = (jnp.maximum(part / jnp.maximum((a + b).max(), _TINY**3), _TINY) for part in (a, b))

    # In u = z − max A, the inverse root of the sum is concave, so Newton's method rises to it without overshooting.
    below, root = a.max() - a, jnp.where(claims.made, jnp.sqrt(a) * jnp.sqrt(b), 0)
    u = (root - below).max()
    for _ in range(steps):
        per_distance = 1 / (u + below)
        terms = (root * per_distance) ** 2
        u += (jnp.sqrt(terms.sum()) - 1) * terms.sum() / (terms * per_distance).sum()
    return jnp.where(claims.made, b / (u + below), 1)
