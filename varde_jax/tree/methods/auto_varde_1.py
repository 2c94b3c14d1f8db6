"""The rule of `auto_varde(version=1)`. Stored studies go on with it, so its numbers must not change."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from varde_jax.core import table
from varde_jax.core.decision import Decision
from varde_jax.core.moments import SummedMoments
from varde_jax.core.pytree import scale
from varde_jax.core.score import score
from varde_jax.tree.method import Children, Method, Node, Visit, untried_first


class RootOfGaps(Decision):
    """f(z) = −2λ·Σ √(1 − zᵢ/λ) of standardised gaps z ≤ 0, so that wᵢ² = 1/(1 + |zᵢ|/λ).

    Influence falls as a power of the gap. That of a log-sum-exp falls exponentially, and then a lottery whose
    first few draws lose is never tried again.
    """

    width: float = scale()

    def __call__(self, means: Array) -> Array:
        return -2 * self.width * jnp.sqrt(1 - means / self.width).sum()


class Belief(NamedTuple):
    """A value, and the variance U = noise + doubt·D² of its estimate.

    The two parts are kept apart because D², the variance of the trials' returns, moves as the search goes
    on, and a node far from the current paths would otherwise keep a doubt measured in an old unit.
    """

    value: Array
    noise: Array
    doubt: Array


class Outlook(NamedTuple):
    trials: Array
    belief: Belief


class AutoVarDE(Method):
    """An edge stores the moments of its rewards, and a node's summary is a `Belief`.

    Each action has the Bellman value Q = R + Σ p·V over its children, and the variance of that estimate,

        U = (σ² + D²/n)/n + Σ p²·U′.

    Here p is the share of the edge's n trials that reached a child, σ² the variance of the reward plus that of
    V under p, and D² the variance of all trials' returns so far. The decision variable is −Σ √(1 − 2z)
    over the standardised gaps z = (Q − Q*)/√(U + U*) to the leading action, and w is its gradient. A node has
    V = Q*, and its U′ is the mean of U weighted by w, where an untried action has no gap and U = D². The search
    takes every legal action once, and then the one with the largest w²·U/(n+1), which is the paper's score
    with n·U as the variance. It recommends the tried action with the largest Q.
    """

    decision: Decision
    prior_weight: float = scale()

    @property
    def reads_children(self) -> bool:
        return True

    def empty_edge(self) -> SummedMoments:
        return SummedMoments.empty()

    def count(self, edges: Outlook) -> Array:
        return edges.trials

    @property
    def ignores_scale(self) -> bool:
        return True

    def value(self, edges: Outlook) -> Array:
        return edges.belief.value

    def back_up_edge(self, edge: SummedMoments, visit: Visit) -> SummedMoments:
        return edge.add(visit.reward)

    def look_ahead(self, edge: SummedMoments, children: Children) -> Outlook:
        below, shares = children.summaries, children.shares
        share = 1 / jnp.maximum(edge.count, 1).astype(float)
        future = children.mean(below.value)
        variance = edge.spread + children.mean((below.value - future) ** 2)
        noise = variance * share + children.mean(shares * below.noise)
        doubt = self.prior_weight * share**2 + children.mean(shares * below.doubt)
        return Outlook(edge.count, Belief(edge.mean + future, noise, doubt))

    def select(self, node: Node) -> Array:
        influence, variance = self._weigh(node)
        count = jnp.maximum(node.edges.trials, 1)
        return untried_first(node, score(influence, count * variance, count))

    def back_up_node(self, node: Node) -> Belief:
        belief, weights = node.edges.belief, jnp.where(node.legal, self._weigh(node)[0], 0)
        weights /= weights.sum()
        return Belief(
            table.largest(belief.value, node.tried),
            (weights * belief.noise).sum(),
            (weights * belief.doubt).sum(),
        )

    def leaf(self, open_actions: Array) -> Belief:
        return Belief(jnp.zeros(()), jnp.zeros(()), jnp.zeros(()))

    def _weigh(self, node: Node) -> tuple[Array, Array]:
        """Each action's influence, and U/D². Until two returns differ, only the counts matter."""
        belief = node.edges.belief
        unit = jnp.where(node.spread > 0, lax.rsqrt(node.spread), 0)
        variance = belief.noise * unit * unit + belief.doubt
        gaps = jnp.where(node.tried, belief.value - table.largest(belief.value, node.tried), 0)
        leader = table.largest(variance, node.tried & (gaps >= 0))
        standardised = gaps * unit * lax.rsqrt(variance + jnp.maximum(leader, 0))
        return self.decision.influence(standardised), variance
