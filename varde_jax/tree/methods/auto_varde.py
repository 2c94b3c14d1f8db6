"""VarDE for tree search with nothing to tune."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from varde_jax.core import table
from varde_jax.core.decision import Decision
from varde_jax.core.moments import SummedMoments
from varde_jax.core.pytree import scale
from varde_jax.core.risk import Cooling
from varde_jax.core.score import score
from varde_jax.tree.method import Children, Method, Node, Visit, best_value, shared_options, untried_first


class ArcsinhOfGaps(Decision):
    """f(z) = λ·Σ arsinh(zᵢ/λ) of standardised gaps z, so that wᵢ² = 1/(1 + zᵢ²/λ²).

    Influence falls as a power of the gap, so a lottery whose first few draws lose is tried again.
    """

    width: float = scale()

    def __call__(self, means: Array) -> Array:
        return self.width * jnp.arcsinh(means / self.width).sum()


class Summary(NamedTuple):
    """A node's V, and its gain G as a multiple of S²."""

    value: Array
    gain: Array


class Outlook(NamedTuple):
    """An edge's n, Q, σ², and Σ p²·G′ as a multiple of S²."""

    trials: Array
    value: Array
    variance: Array
    gain_below: Array


class PathVarDE(Method):
    """An edge stores the moments of its rewards. `auto_varde` states the rule."""

    decision: Decision
    prior_weight: float = scale()
    first_temperature: float = scale()
    last_temperature: float = scale()

    @property
    def reads_children(self) -> bool:
        return True

    @property
    def ignores_scale(self) -> bool:
        return True

    def empty_edge(self) -> SummedMoments:
        return SummedMoments.empty()

    def count(self, edges: Outlook) -> Array:
        return edges.trials

    def value(self, edges: Outlook) -> Array:
        return edges.value

    def back_up_edge(self, edge: SummedMoments, visit: Visit) -> SummedMoments:
        return edge.add(visit.reward)

    def look_ahead(self, edge: SummedMoments, children: Children) -> Outlook:
        below = children.summaries
        future = children.mean(below.value)
        variance = edge.spread + children.mean((below.value - future) ** 2)
        return Outlook(edge.count, edge.mean + future, variance, children.mean(children.shares * below.gain))

    def select(self, node: Node) -> Array:
        return untried_first(node, self._gains(node))

    def back_up_node(self, node: Node) -> Summary:
        gains = jnp.where(node.tried, self._gains(node), self.prior_weight)
        return Summary(table.largest(node.edges.value, node.tried), table.largest(gains, node.legal))

    def leaf(self, open_actions: Array) -> Summary:
        return Summary(jnp.zeros(()), jnp.zeros(()))

    def explain(self, node: Node) -> dict[str, Array]:
        (influence, variance), unit = self._factors(node), node.spread / node.length
        gains = jnp.where(node.tried, unit * self._gains(node), jnp.where(node.legal, jnp.inf, jnp.nan))
        return {"influence": influence * node.tried, "variance": unit * variance, "score": gains}

    def guided(self) -> Method:
        cooler = self.replace(first_temperature=1.0, last_temperature=0.1)
        return GuidedVarDE(**vars(cooler), backup_temperature=3.0)

    def scale_node(self, summary: Summary, factor: Array) -> Summary:
        return summary._replace(value=factor * summary.value)

    def scale_edge(self, edge: SummedMoments, factor: Array) -> SummedMoments:
        return edge.scaled(factor)

    def _gains(self, node: Node) -> Array:
        """Each action's gain, as a multiple of S². Until two returns differ, only the counts matter."""
        influence, variance = self._factors(node)
        return (
            score(influence, variance, jnp.maximum(node.edges.trials, 1))
            + influence**2 * node.edges.gain_below
        )

    def _factors(self, node: Node) -> tuple[Array, Array]:
        """Each action's influence, and its variance as a multiple of S²."""
        edges, count = node.edges, jnp.maximum(node.edges.trials, 1)
        gaps, variance = self._in_units(node, node.spread / node.length)
        cooled = Cooling(self.first_temperature, self.last_temperature)(node.progress)
        temperature = cooled * jnp.sqrt(jnp.sqrt(node.visits.astype(float))) / node.length**2
        standardised = gaps * lax.rsqrt(variance / count + edges.gain_below) / temperature
        influence = self.decision.influence(jnp.where(node.tried & (gaps < 0), standardised, 0))
        influence /= influence.max()  # 1 already, unless the decision is replaced
        return influence, variance

    def _in_units(self, node: Node, unit: Array) -> tuple[Array, Array]:
        """Each action's Q − Q* and v, in the units in which the variance `unit` is 1."""
        edges, per_unit = node.edges, jnp.where(unit > 0, lax.rsqrt(unit), 0)
        variance = edges.variance * per_unit * per_unit + self.prior_weight / jnp.maximum(edges.trials, 1)
        return (edges.value - table.largest(edges.value, node.tried)) * per_unit, variance


class GuidedVarDE(PathVarDE):
    """The rule with a value function. Gains are multiples of D², and V starts from a mean at `backup_temperature`.

    The largest Q would pick out the largest error of the guesses. A new leaf would also have the same influence
    however many had been seen, and the search would follow one line for ever. The mean alone would bury one good
    action among many bad ones, even where the guesses are exact.
    """

    backup_temperature: float = scale()

    def guided(self) -> Method:
        return self

    def new_node(self, guess: Array) -> Summary:
        return Summary(guess, score(1.0, 1.0, 1))

    def select(self, node: Node) -> Array:
        gains, gaps = self._gains_and_gaps(node)
        temperature = Cooling(self.first_temperature, self.last_temperature)(node.progress)
        return untried_first(node, self.decision.influence(gaps / temperature) ** 2 * gains)

    def back_up_node(self, node: Node) -> Summary:
        gains, gaps = self._gains_and_gaps(node)
        weights = node.edges.trials * self.decision.influence(gaps / self.backup_temperature) ** 2
        untried, new = (node.legal & ~node.tried).any(), self.new_node(jnp.asarray(node.guess))
        total = weights.sum() + untried
        mean = ((weights * node.edges.value).sum() + untried * new.value) / total
        bounded = jnp.clip(new.value, mean, best_value(node, node.edges.value))
        misfit = jnp.where(node.spread > 0, jnp.asarray(node.misfit) / node.spread, 0)
        value = mean + (bounded - mean) / (1 + misfit**2)
        return Summary(value, jnp.maximum((weights**2 * gains).max(), untried * new.gain) / total**2)

    def _gains_and_gaps(self, node: Node) -> tuple[Array, Array]:
        """How far one more trial lowers the variance of each Q, and each gap in standard errors."""
        edges, count = node.edges, jnp.maximum(node.edges.trials, 1)
        gaps, variance = self._in_units(node, node.spread)
        gains = score(1.0, variance, count) + edges.gain_below
        return gains, jnp.where(node.tried & (gaps < 0), gaps * lax.rsqrt(gains * (count + 1)), 0)


def auto_varde(*, transpositions: bool = True, max_nodes: int | None = None) -> Method:
    """VarDE with one setting for every problem. Scaling the rewards does not change what it does.

    Influences multiply along a path, so a trial follows the path on which it most lowers the variance of the
    root's decision. Each action has the Bellman value Q = R + Σ p·V over its children, and the gain

        g = w²·(v/(n(n+1)) + Σ p²·G′),   where v = σ² + 3·S²/n.

    The first term is the paper's score, and the second what the rest of the trial adds. Here p is the share of
    the edge's n trials that reached a child, and σ² the variance of the reward plus that of V under p.
    S² = D²/L is one step's part of the variance D² of all returns so far, whose trials took L steps on average.
    A node has V = Q*, the largest Q, and G, the largest g, where an untried action has 3·S². It keeps G as a
    multiple of S².

    The influence w is the gradient of Σ arsinh z, over the gaps z = (Q − Q*)/(τ·√(v/n + Σ p²·G′)). At a node's
    N-th visit the temperature is τ = c·N^¼/L², so that a longer trial leaves the leading action less often
    at each step. The factor c falls geometrically from 400 to 4 over the budget, so a checkpoint is not the
    same as a search with that smaller budget.

    The search takes every legal action once, and then the one with the largest g. It recommends the tried
    action with the largest Q. In a game, each node does this for the player who moves there.

    With the value function of `plan`, the leaves are guesses, which may be noisy. Each action has
    h = v/(n(n+1)) + Σ p²·G′, with D² in place of S², and the gap z = (Q − Q*)/√((n+1)·h). A trial takes the largest
    h/(1 + z²/τ²), where τ falls from 1 to 0.1. A node takes the mean m of its Q, with shares u in proportion to
    n/(1 + z²/9), and G is the largest u²·h. Until every action has been tried, its own guess counts as one trial in m,
    and as a Q in Q*. Since m is too low and Q* too high, the guess chooses between them as far as guesses have proved
    right: V = m + (clip(guess, m, Q*) − m)/(1 + E²/D⁴). Here E is the mean square of guess − Q*, over the nodes that
    have just tried their last action. So with no chance and no prior, an exact value function gives exact values.

    This rule is the library's own. It builds on the score of Luong, Nguyen, Ta, Tran and Dam, "Variance Driven
    Exploration", ICML 2026. Their rule has a fixed temperature, scores each node by itself and shares no nodes: for it,
    call `varde(temperature=2 * τ, variance_floor=f, edge_reward="frozen")` with their τ and f.

    Args:
        transpositions: Whether all paths to one state at one depth share a node.
        max_nodes: The most nodes of a tree, leaves included. By default there is room for any tree of the budget.

    Returns:
        A method, for `simulate` or `plan`.

    >>> auto_varde(max_nodes=10_000).transpositions
    True
    """
    return PathVarDE(ArcsinhOfGaps(1.0), 3.0, 400.0, 4.0, **shared_options(transpositions, max_nodes))
