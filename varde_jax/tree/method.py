"""What a search method is: a selection rule and a backup, which the one search loop calls."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from varde_jax.core import checks, table
from varde_jax.core.pytree import Pytree, static, undefined

MOST_NODES = 10**9


class Node(NamedTuple):
    """A node as a method sees it. A is the number of actions. In a game, all is for the player who moves there.

    Attributes:
        legal: [A], the actions that may be taken, and that a prior has opened. There is at least one.
        tried: [A], those that an earlier trial took.
        edges: The method's edge record, each field [A]. An untried action's fields are zero. Where the
            method reads its children, this is what its `look_ahead` returns.
        visits: The arrivals at the node, this trial's included.
        parent_policy: [A], the weights that `select` gave the parent in this trial. Ones at the root, and in a game.
        spread: The variance of the returns of all the search's earlier trials, kept ones included.
        length: The mean number of steps of those trials, and 1 before the first.
        progress: The share of the budget that they have spent, from 0 to below 1. Kept trials count in both.
        guess: What the `value` function of `plan` said of this node, or None without one.
        prior: [A], what its `prior` function said, as shares of the legal actions, or None without one.
        misfit: With a value function, the mean square of how far a node's guess has been from the value of its best
            action, once all had been tried. It is 0 for an exact function where there is no chance, and at first.

    >>> from varde_jax import tree
    >>> legal, tried = jnp.array([True, True, False]), jnp.array([True, False, False])
    >>> method = tree.varde()
    >>> edges = jax.tree.map(lambda zero: jnp.stack(3 * [zero]), method.empty_edge())
    >>> method.select(Node(legal, tried, edges, visits=2, parent_policy=jnp.ones(3), spread=0.0)).tolist()
    [False, True, False]
    """

    legal: Array
    tried: Array
    edges: Any
    visits: Array
    parent_policy: Array
    spread: Array
    length: Array | float = 1.0
    progress: Array | float = 0.0
    guess: Array | None = None
    prior: Array | None = None
    misfit: Array | None = None


class Visit(NamedTuple):
    """One trial's passage through an edge, as the backup sees it. In a game, all is for the player who took it.

    Where the method reads its children, those that are not leaves count in `look_ahead` and not here: their
    summaries are zero, and `child_visits` counts the arrivals through this edge alone.

    Attributes:
        reward: The reward of the step.
        expected_reward: This trial's rewards averaged over the true transition law, where that is known.
        sampled_return: The sum of the rewards from this step to the end of the trial.
        child: The summary of the node that the step reached, after its backup.
        child_before: Its summary before this trial.
        child_visits: Its arrivals before this trial, or 0 if it is a leaf.
        is_leaf: Whether it is a leaf.
        is_new: Whether this trial created it.
        earlier_visits: The arrivals before this trial at the node that the step left.

    >>> from varde_jax import tree
    >>> visit = Visit(1.0, 1.0, 5.0, child=2.0, child_before=0.0, child_visits=0, is_leaf=False, is_new=True)
    >>> method = tree.bts()
    >>> float(method.value(method.back_up_edge(method.empty_edge(), visit)))  # the reward, and the child's value
    3.0
    """

    reward: Array
    expected_reward: Array
    sampled_return: Array
    child: Any
    child_before: Any
    child_visits: Array
    is_leaf: Array
    is_new: Array
    earlier_visits: Array | int = 0


class Children(NamedTuple):
    """An edge's children as they are now. K is the number of its slots.

    Attributes:
        counts: [K], the trials that reached each through this edge.
        summaries: Their summaries, each field [K]. Those of leaves and empty slots are zero.

    >>> children = Children(counts=jnp.array([3, 1]), summaries=jnp.array([0.0, 8.0]))
    >>> float(children.mean(children.summaries))
    2.0
    """

    counts: Array
    summaries: Any

    @property
    def shares(self) -> Array:
        """[K], the observed frequency of each."""
        return self.counts.astype(float) / jnp.maximum(self.counts.sum(), 1)

    def mean(self, values: Array) -> Array:
        """The mean of one value for each, weighted by `shares`."""
        return (self.shares * values).sum()


class Method(Pytree):
    """Pure functions of one node. A subclass declares its parameters as fields.

    A method keeps a *record* on each edge and a *summary* on each node. Both are pytrees of int32 or float
    scalars that start at zero, and only the fields that it declares take memory.

    Every method defines `empty_edge`, `count`, `value`, `select` and `back_up_edge`. It always maximises: in a game the
    search gives each node its numbers for the player who moves there. A method that keeps summaries also needs
    `look_ahead` with transpositions, `scale_node` in a game, and `new_node` with a value function.

    Attributes:
        transpositions: Whether all paths to one state at one depth share a node, which makes the tree a graph.
        max_nodes: The most nodes of a tree, leaves included. None leaves room for any tree of the budget.

    >>> class Greedy(Method):  # an edge's record is its count and its total return
    ...     def empty_edge(self):
    ...         return jnp.int32(0), jnp.zeros(())
    ...
    ...     def count(self, edges):
    ...         return edges[0]
    ...
    ...     def value(self, edges):
    ...         return edges[1] / jnp.maximum(edges[0], 1)
    ...
    ...     def select(self, node):
    ...         scores = jnp.where(node.legal, jnp.where(node.tried, self.value(node.edges), jnp.inf), -jnp.inf)
    ...         return scores == scores.max()
    ...
    ...     def back_up_edge(self, edge, visit):
    ...         return edge[0] + 1, edge[1] + visit.sampled_return
    >>> Greedy().recommend((jnp.array([1, 4]), jnp.array([2.0, 4.0])), tried=jnp.array([True, True])).tolist()
    [True, False]
    """

    transpositions: bool = static(default=False, kw_only=True)
    max_nodes: int | None = static(default=None, kw_only=True)

    @property
    def ignores_scale(self) -> bool:
        """Whether the method measures in the returns' own spread, and so must refuse one that underflows."""
        return False

    @property
    def needs_model(self) -> bool:
        """Whether the backup reads `Visit.expected_reward`."""
        return False

    @property
    def reads_children(self) -> bool:
        """Whether every edge is seen through `look_ahead`. In a graph, other paths change its children."""
        return self.transpositions

    def empty_edge(self) -> Any:
        """The record of an untried edge: all zeros."""
        raise undefined(self, "empty_edge")

    def count(self, edges: Any) -> Array:
        """The trials that went through each edge."""
        raise undefined(self, "count")

    def value(self, edges: Any) -> Array:
        """The method's estimate of each action's value."""
        raise undefined(self, "value")

    def select(self, node: Node) -> Array:
        """A weight for each action. The search draws a legal one in proportion to them."""
        raise undefined(self, "select")

    def explain(self, node: Node) -> dict[str, Array]:
        """What `vj.trace` shows of the choice to be made at the root: numbers, or one for each action, by name."""
        return {}

    def back_up_edge(self, edge: Any, visit: Visit) -> object:
        """An edge's record after one more trial."""
        raise undefined(self, "back_up_edge")

    def look_ahead(self, edge: Any, children: Children) -> object:
        """One edge's record, completed from its children. It is used and not stored."""
        self._require_none(children.summaries, "with transpositions it needs look_ahead")
        return edge

    def back_up_node(self, node: Node) -> object:
        """What a node tells its parent's backup, from its updated edges."""
        return ()

    def leaf(self, open_actions: Array) -> object:
        """The summary of a leaf. `open_actions` counts the actions that only the horizon forbids."""
        return ()

    def recommend(self, edges: Any, tried: Array) -> Array:
        """Marks the actions that tie for the recommendation."""
        return table.best(self.value(edges), tried)

    def guided(self) -> "Method":
        """The method that `plan` uses when it has a value function. By default it is this one."""
        return self

    def new_node(self, guess: Array) -> object:
        """The summary of a node that has tried no action, and to which a value function gave this `guess`."""
        return self._require_none(self.leaf(jnp.int32(0)), "with a value function it needs new_node")

    def scale_node(self, summary: Any, factor: Array) -> object:
        """A summary as it would be if all rewards were multiplied by `factor`. Its fields may have leading axes.

        In a game the factor is −1 between the two players. A kept tree uses it to undo the discount of past steps.
        """
        return self._require_none(summary, "in a game, or to keep a discounted tree, it needs scale_node")

    def scale_edge(self, edge: Any, factor: Array) -> object:
        """The same for an edge's record and a positive factor. Only a kept tree with a discount needs it."""
        raise ValueError(
            f"to keep a tree whose rewards are discounted, {type(self).__name__} needs scale_edge"
        )

    def _require_none(self, summaries: object, consequence: str) -> object:
        if jax.tree.leaves(summaries):
            raise ValueError(f"{type(self).__name__} has node summaries, so {consequence}")
        return summaries


def best_value(node: Node, values: Array) -> Array:
    """The largest of the tried actions' `values`. With a value function, an untried action counts as its guess."""
    if node.guess is None:
        return table.largest(values, node.tried)
    return table.largest(jnp.where(node.tried, values, node.guess), node.legal)


def untried_first(node: Node, scores: Array) -> Array:
    """Marks the untried legal actions if there are any, and else those with the highest score."""
    most = jnp.finfo(scores.dtype).max
    return table.best(jnp.where(node.tried, jnp.where(scores > most, most, scores), jnp.inf), node.legal)


def shared_options(transpositions: bool, max_nodes: int | None) -> dict[str, Any]:
    """The fields that every method has, checked."""
    if max_nodes is not None:
        max_nodes = checks.integer("max_nodes", max_nodes, low=2, high=MOST_NODES)
    return {"transpositions": checks.flag("transpositions", transpositions), "max_nodes": max_nodes}
