"""The Boltzmann family: methods that sample from a softened maximum of Q, mixed with uniform play.

All draw from π = (1−λ)·ρ + λ/|A| with λ = min(1, ε / ln(N+1)), use the Bellman backup, and recommend the
tried action with the largest Q. An untried action counts as Q = 0, which is optimistic for costs, or as its node's
guess where there is a value function.
"""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from varde_jax.core import checks, table
from varde_jax.core.pytree import scale, static
from varde_jax.tree.method import Children, Method, Node, Visit, best_value, shared_options
from varde_jax.tree.methods.bellman import ActionValue, is_frozen

EdgeReward = Literal["running", "frozen"]


class Edge(NamedTuple):
    """Only DENTS keeps `entropy`, the weighted mean of the children's, and `weight`, the weights' sum.

    Only `PublishedRENTS` keeps `lag`.
    """

    trials: Array
    q: ActionValue
    entropy: Any = None
    weight: Any = None
    lag: Any = None


class Boltzmann(Method):
    """BTS, and what the others share with it. A node's summary is its value V."""

    temperature: float = scale()
    epsilon: float = scale()
    frozen: bool = static()

    @property
    def needs_model(self) -> bool:
        return self.frozen

    def empty_edge(self) -> Edge:
        return Edge(jnp.int32(0), ActionValue.empty(self.frozen))

    def count(self, edges: Edge) -> Array:
        return edges.trials

    def value(self, edges: Edge) -> Array:
        return edges.q.value

    def select(self, node: Node) -> Array:
        share = jnp.minimum(1, self.epsilon / jnp.log(node.visits.astype(float) + 1))
        return (1 - share) * self.soft_policy(node) + jnp.where(node.legal, share / node.legal.sum(), 0)

    def soft_policy(self, node: Node) -> Array:
        """ρ."""
        return _normalised(self._exponentials(self._values(node), node.legal)[1])

    def back_up_edge(self, edge: Edge, visit: Visit) -> Edge:
        return Edge(edge.trials + 1, edge.q.add(edge.trials + 1, visit, visit.child, visit.child_before))

    def look_ahead(self, edge: Edge, children: Children) -> Edge:
        return edge._replace(q=edge.q.look_ahead(children, children.summaries))

    def back_up_node(self, node: Node) -> object:
        return best_value(node, self.value(node.edges))

    def leaf(self, open_actions: Array) -> object:
        return jnp.zeros(())

    def new_node(self, guess: Array) -> object:
        return guess

    def scale_node(self, summary: Any, factor: Array) -> object:
        return factor * summary

    def scale_edge(self, edge: Edge, factor: Array) -> Edge:
        return edge._replace(q=edge.q.scaled(factor))

    def _values(self, node: Node) -> Array:
        values = self.value(node.edges)
        return values if node.guess is None else jnp.where(node.tried, values, node.guess)

    def _exponentials(self, values: Array, legal: Array) -> tuple[Array, Array]:
        top = table.largest(values, legal)
        return top, jnp.exp(jnp.where(legal, (values - top) / self.temperature, -jnp.inf))


class MENTS(Boltzmann):
    def back_up_node(self, node: Node) -> Array:
        top, weights = self._exponentials(self._values(node), node.legal)
        return top + self.temperature * jnp.log(weights.sum())


class RENTS(Boltzmann):
    def soft_policy(self, node: Node) -> Array:
        _, weights, vanishes = self._relative(node)
        return _normalised(jnp.where(vanishes, node.legal, weights))

    def back_up_node(self, node: Node) -> Array:
        top, weights, vanishes = self._relative(node)
        return top + self.temperature * jnp.log(jnp.where(vanishes, 1, weights.sum()))

    def _relative(self, node: Node) -> tuple[Array, Array, Array]:
        top, weights = self._exponentials(self._values(node), node.legal)
        weights *= node.parent_policy
        return top, weights, weights.sum() < 1e-16


class PublishedRENTS(Boltzmann):
    """Each ρ is the last times exp(Q/τ), so it is the softmax of the sum of Q/τ over the node's N earlier visits.

    That sum is N·Q less an edge's `lag`, to which each change in Q adds that change times the N of its time.
    """

    def empty_edge(self) -> Edge:
        return super().empty_edge()._replace(lag=jnp.zeros(()))

    def soft_policy(self, node: Node) -> Array:
        return jnp.exp(self._log_policy(node))

    def back_up_edge(self, edge: Edge, visit: Visit) -> Edge:
        after = super().back_up_edge(edge, visit)
        return after._replace(lag=edge.lag + visit.earlier_visits * (self.value(after) - self.value(edge)))

    def back_up_node(self, node: Node) -> Array:
        top, weights = self._exponentials(
            self.value(node.edges) + self.temperature * self._log_policy(node), node.legal
        )
        return top + self.temperature * jnp.log(weights.sum())

    def scale_edge(self, edge: Edge, factor: Array) -> Edge:
        return super().scale_edge(edge, factor)._replace(lag=factor * edge.lag)

    def guided(self) -> Method:
        raise ValueError('rents(relative_to="previous") takes no value function: use relative_to="parent"')

    def _log_policy(self, node: Node) -> Array:
        values = self.value(node.edges)
        sums = (node.visits - 1) * (values - table.largest(values, node.legal)) - node.edges.lag
        return jax.nn.log_softmax(sums / self.temperature, where=node.legal)


class TENTS(Boltzmann):
    def soft_policy(self, node: Node) -> Array:
        return self._sparsemax(node)[2]

    def back_up_node(self, node: Node) -> Array:
        top, z, policy = self._sparsemax(node)
        return top + self.temperature * (jnp.sum(policy * (z - policy / 2)) + 0.5)

    def _sparsemax(self, node: Node) -> tuple[Array, Array, Array]:
        values = self._values(node)
        top = table.largest(values, node.legal)
        # The threshold is at least −1, so −2 is as good as −∞.
        z = jnp.where(node.legal, jnp.maximum((values - top) / self.temperature, -2), -2)
        # It is the largest, over k, of (the sum of the k largest − 1) / k.
        sums, sizes = jnp.cumsum(jnp.sort(z, descending=True)), jnp.arange(1, len(z) + 1)
        return top, z, jnp.maximum(z - ((sums - 1) / sizes).max(), 0)


class Summary(NamedTuple):
    value: Array
    entropy: Array


class DENTS(Boltzmann):
    entropy_weight: float = scale()

    def empty_edge(self) -> Edge:
        return super().empty_edge()._replace(entropy=jnp.zeros(()), weight=jnp.int32(0))

    def soft_policy(self, node: Node) -> Array:
        beta = jnp.maximum(1e-6, self.entropy_weight / jnp.sqrt(node.visits.astype(float) + 1))
        values = self._values(node) + beta * node.edges.entropy
        return _normalised(self._exponentials(values, node.legal)[1])

    def back_up_edge(self, edge: Edge, visit: Visit) -> Edge:
        child, before = visit.child, visit.child_before
        # A leaf weighs 1, and any other child its arrivals plus 1.
        old = jnp.where(visit.is_new, 0, visit.child_visits + 1)
        added = jnp.where(visit.is_leaf, 1, visit.child_visits + 2) - old
        change = added * (child.entropy - edge.entropy) + old * (child.entropy - before.entropy)
        q = edge.q.add(edge.trials + 1, visit, child.value, before.value)
        return Edge(edge.trials + 1, q, edge.entropy + change / (edge.weight + added), edge.weight + added)

    def look_ahead(self, edge: Edge, children: Children) -> Edge:
        below = children.summaries
        entropy = jnp.sum((children.counts + 1) * below.entropy) / jnp.maximum(edge.weight, 1)
        return edge._replace(q=edge.q.look_ahead(children, below.value), entropy=edge.entropy + entropy)

    def back_up_node(self, node: Node) -> Summary:
        value, policy = best_value(node, self.value(node.edges)), self.select(node)
        surprise = -jnp.log(jnp.where(policy > 0, policy, 1))
        return Summary(value, jnp.sum(policy * (surprise + node.edges.entropy)))

    def leaf(self, open_actions: Array) -> Summary:
        return Summary(jnp.zeros(()), jnp.log(jnp.maximum(open_actions, 1).astype(float)))

    def new_node(self, guess: Array) -> Summary:
        return Summary(guess, jnp.zeros(()))

    def scale_node(self, summary: Summary, factor: Array) -> Summary:
        return summary._replace(value=factor * summary.value)


def bts(
    *,
    temperature: float = 1.0,
    epsilon: float = 0.75,
    edge_reward: EdgeReward = "running",
    transpositions: bool = False,
    max_nodes: int | None = None,
) -> Boltzmann:
    """Boltzmann Tree Search: it draws actions from softmax(Q/τ), mixed with uniform play, and V = max Q.

    It is from Painter, Baioumy, Hawes and Lacerda, "Monte Carlo Tree Search with Boltzmann Exploration", NeurIPS 2023.
    Their rule is `bts(temperature=τ, epsilon=ε)`, except that the logarithm in their λ is ln(e + N). They tune τ and ε
    for each problem, and so should you. An untried action counts as Q = 0, which is optimistic where rewards are costs.

    Args:
        temperature: τ, in units of return.
        epsilon: ε ≥ 0, in the share of uniform play λ = min(1, ε / ln(N+1)) at a node's N-th visit.
        edge_reward: `"running"` averages an edge's rewards. `"frozen"`, as in the VarDE authors' experiments, fixes the
            reward at the first try from the true transition law.
        transpositions: Whether all paths to one state at one depth share a node.
        max_nodes: The most nodes of a tree, leaves included. By default there is room for any tree of the budget.

    Returns:
        A method, for `simulate` or `plan`.

    >>> float(bts(temperature=0.05, epsilon=0.5).temperature)
    0.05
    """
    return Boltzmann(
        *_checked(temperature, epsilon, edge_reward), **shared_options(transpositions, max_nodes)
    )


def ments(
    *,
    temperature: float = 1.0,
    epsilon: float = 0.75,
    edge_reward: EdgeReward = "running",
    transpositions: bool = False,
    max_nodes: int | None = None,
) -> MENTS:
    """Maximum-entropy tree search: `bts` with the soft value V = τ·ln Σ exp(Q/τ).

    It is from Xiao, Huang, Mei, Schuurmans and Müller, "Maximum Entropy Monte-Carlo Planning", NeurIPS 2019. Their λ
    has a factor |A|, the number of actions, which the default leaves out as the VarDE authors' experiments do. Where
    every action is legal, the published form is `ments(temperature=τ, epsilon=ε * problem.actions)`.

    Args:
        temperature: τ, in units of return.
        epsilon: ε ≥ 0, in the share of uniform play λ = min(1, ε / ln(N+1)) at a node's N-th visit.
        edge_reward: `"running"` averages an edge's rewards. `"frozen"`, as in the VarDE authors' experiments, fixes the
            reward at the first try from the true transition law.
        transpositions: Whether all paths to one state at one depth share a node.
        max_nodes: The most nodes of a tree, leaves included. By default there is room for any tree of the budget.

    Returns:
        A method, for `simulate` or `plan`.

    >>> float(ments(temperature=0.1, epsilon=0.1 * 4).epsilon)  # the published ε = 0.1, with four actions
    0.4
    """
    return MENTS(*_checked(temperature, epsilon, edge_reward), **shared_options(transpositions, max_nodes))


def rents(
    *,
    temperature: float = 1.0,
    epsilon: float = 0.75,
    relative_to: Literal["parent", "previous"] = "parent",
    edge_reward: EdgeReward = "running",
    transpositions: bool = False,
    max_nodes: int | None = None,
) -> Boltzmann:
    """Relative-entropy tree search: it draws in proportion to μ·exp(Q/τ), and V = τ·ln Σ μ·exp(Q/τ).

    It is from Dam, D'Eramo, Peters and Pajarinen, "Convex Regularization in Monte-Carlo Tree Search", ICML 2021. The
    defaults are those of the VarDE authors' experiments, which leave the number of actions out of λ and take another
    μ. Where every action is legal, the published form is
    `rents(temperature=τ, epsilon=ε * problem.actions, relative_to="previous")`.

    Args:
        temperature: τ, in units of return.
        epsilon: ε ≥ 0, in the share of uniform play λ = min(1, ε / ln(N+1)) at a node's N-th visit.
        relative_to: What μ is. `"previous"` is the node's own last policy, without its uniform part. It takes neither
            transpositions nor a value function. `"parent"` is the policy of the parent node in the same trial, so an
            action that is illegal there adds nothing to V. At the root and in a game it is 1, as in `ments`.
        edge_reward: `"running"` averages an edge's rewards. `"frozen"`, as in the VarDE authors' experiments, fixes the
            reward at the first try from the true transition law.
        transpositions: Whether all paths to one state at one depth share a node.
        max_nodes: The most nodes of a tree, leaves included. By default there is room for any tree of the budget.

    Returns:
        A method, for `simulate` or `plan`.

    >>> published = rents(temperature=0.1, epsilon=0.1 * 4, relative_to="previous")  # ε = 0.1, with four actions
    >>> float(published.epsilon)
    0.4
    """
    is_published = checks.choice("relative_to", relative_to, ("parent", "previous")) == "previous"
    if is_published and transpositions:
        raise ValueError(
            'relative_to="previous" needs transpositions=False: in a graph, Q changes between visits'
        )
    kind = PublishedRENTS if is_published else RENTS
    return kind(*_checked(temperature, epsilon, edge_reward), **shared_options(transpositions, max_nodes))


def tents(
    *,
    temperature: float = 1.0,
    epsilon: float = 0.75,
    edge_reward: EdgeReward = "running",
    transpositions: bool = False,
    max_nodes: int | None = None,
) -> TENTS:
    """Tsallis-entropy tree search: it draws from ρ = sparsemax(Q/τ), and V = Σ ρQ + τ(1 − Σ ρ²)/2.

    It is from Dam, D'Eramo, Peters and Pajarinen, "Convex Regularization in Monte-Carlo Tree Search", ICML 2021. Their
    λ has a factor |A|, the number of actions, which the default leaves out as the VarDE authors' experiments do. Where
    every action is legal, the published form is `tents(temperature=τ, epsilon=ε * problem.actions)`.

    Args:
        temperature: τ, in units of return.
        epsilon: ε ≥ 0, in the share of uniform play λ = min(1, ε / ln(N+1)) at a node's N-th visit.
        edge_reward: `"running"` averages an edge's rewards. `"frozen"`, as in the VarDE authors' experiments, fixes the
            reward at the first try from the true transition law.
        transpositions: Whether all paths to one state at one depth share a node.
        max_nodes: The most nodes of a tree, leaves included. By default there is room for any tree of the budget.

    Returns:
        A method, for `simulate` or `plan`.

    >>> float(tents(temperature=0.1, epsilon=0.1 * 4).epsilon)  # the published ε = 0.1, with four actions
    0.4
    """
    return TENTS(*_checked(temperature, epsilon, edge_reward), **shared_options(transpositions, max_nodes))


def dents(
    *,
    temperature: float = 1.0,
    epsilon: float = 0.75,
    entropy_weight: float = 1.0,
    edge_reward: EdgeReward = "running",
    transpositions: bool = False,
    max_nodes: int | None = None,
) -> DENTS:
    """Decaying-entropy tree search: `bts` that draws from softmax((Q + βE)/τ).

    E is the entropy of the search's policy from the edge on, and β = max(10⁻⁶, β₀/√(1+N)). In a game the entropy of
    both players counts as a reason to explore.

    It is from Painter, Baioumy, Hawes and Lacerda, "Monte Carlo Tree Search with Boltzmann Exploration", NeurIPS 2023,
    where β may decay in any way. The default β₀ = 1 is that of the VarDE authors' experiments, and is not tied to τ as
    the paper's is. The nearest to the published form is `dents(temperature=τ, epsilon=ε, entropy_weight=τ)`. Its λ
    differs as that of `bts` does.

    Args:
        temperature: τ, in units of return.
        epsilon: ε ≥ 0, in the share of uniform play λ = min(1, ε / ln(N+1)) at a node's N-th visit.
        entropy_weight: β₀, in units of return.
        edge_reward: `"running"` averages an edge's rewards. `"frozen"`, as in the VarDE authors' experiments, fixes the
            reward at the first try from the true transition law.
        transpositions: Whether all paths to one state at one depth share a node.
        max_nodes: The most nodes of a tree, leaves included. By default there is room for any tree of the budget.

    Returns:
        A method, for `simulate` or `plan`.

    >>> float(dents(temperature=0.1, entropy_weight=0.1).entropy_weight)
    0.1
    """
    entropy_weight = checks.number("entropy_weight", entropy_weight, low=0)
    own = *_checked(temperature, epsilon, edge_reward), entropy_weight
    return DENTS(*own, **shared_options(transpositions, max_nodes))


def _checked(temperature: float, epsilon: float, edge_reward: str) -> tuple[float, float, bool]:
    temperature = checks.positive("temperature", temperature)
    return temperature, checks.number("epsilon", epsilon, low=0), is_frozen(edge_reward)


def _normalised(weights: Array) -> Array:
    return weights / weights.sum()
