"""One run's tree, in preallocated tables.

Most nodes of a deep tree are visited once and so try one action. A node therefore holds only the row numbers
of its edges, and an edge gets a row when it is first tried. States are not kept: each trial samples its own.
With transpositions the tree is a graph, and an index finds a node from its state's label.

In a game, an edge's record is for the player who moves there, so a method only ever maximises. A node's summary is
stored for player 0, and `turned` for whoever reads it.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from varde_jax.core import table
from varde_jax.core.moments import SummedMoments
from varde_jax.core.pytree import Pytree
from varde_jax.core.tracing import Jitted
from varde_jax.tree.environment import Environment
from varde_jax.tree.method import Children, Method
from varde_jax.tree.search.rows import EMPTY, Rows
from varde_jax.tree.search.transpositions import Index

ROOT = 1
LEAF = -1
"""What an edge's slot holds for a child that is a leaf, which needs no row."""


class Extras(NamedTuple):
    """What `plan` may ask of a tree.

    Attributes:
        guesses: Whether there is a value function. A trial then adds at most two edges and one node.
        priors: Whether nodes store their priors, beside their guesses.
        room: The space for a part that is kept from the last search, as a multiple of what one search can add.
    """

    guesses: bool = False
    priors: bool = False
    room: int = 0


PLAIN = Extras()


class NodeRow(NamedTuple):
    """A field that a search has no use for is None, and takes no memory.

    Attributes:
        edges: [actions], the row of each.
        visits: The finished trials that arrived here.
        summary: The method's.
        sign: In a game, that of the player to move.
        guess: What the value function said, discounted from the root.
        prior: [actions], what the prior function said.
        label: In a tree that is kept, that of the node's state.
        depth: In such a tree, the steps of the episode before the node.
    """

    edges: Array
    visits: Array
    summary: object
    sign: Any = None
    guess: Any = None
    prior: Any = None
    label: Any = None
    depth: Any = None


def turned(method: Method, summary: object, sign: Array | None) -> object:
    """A summary for player 0 as the player of this `sign` sees it, or the other way round."""
    return summary if sign is None else method.scale_node(summary, sign)


class EdgeRow(NamedTuple):
    """`record` is the method's. `children` is [outcomes], and `labels` [outcomes, label words] or None.

    `counts` is [outcomes], the trials that reached each child, or None unless the method reads its children.
    """

    record: object
    children: Array
    labels: Any
    counts: Any

    def slot(self, outcome: Array) -> Array:
        """The slot of `outcome`: its own, or the first free one, or one past the last if all are taken."""
        if self.labels is None:
            return outcome
        own = (self.children == EMPTY) | (self.labels == outcome).all(axis=1)
        return jnp.where(own, jnp.arange(len(own), dtype=jnp.int32), len(own)).min()

    def child(self, slot: Array) -> Array:
        """The row of the child in `slot`."""
        slots = len(self.children)
        return jnp.where(slot < slots, table.read(self.children, jnp.minimum(slot, slots - 1)), EMPTY)

    def with_child(self, slot: Array, outcome: Array, child: Array) -> "EdgeRow":
        """This edge with the row of `outcome`'s child in `slot`, and one more arrival there."""
        filled = jnp.arange(len(self.children)) == slot
        labels = None if self.labels is None else jnp.where(filled[:, None], outcome, self.labels)
        counts = None if self.counts is None else self.counts + filled
        return EdgeRow(self.record, jnp.where(filled, child, self.children), labels, counts)

    def seen(self, method: Method, below: object, sign: Array | None) -> object:
        """The records of a node's edges, completed from their children's summaries if `method` reads those."""
        if not method.reads_children:
            return self.record
        return jax.vmap(method.look_ahead)(self.record, Children(self.counts, turned(method, below, sign)))

    def arrivals(self, slot: Array) -> Array:
        """The trials that reached the child in `slot`."""
        return table.read(self.counts, jnp.minimum(slot, len(self.counts) - 1))


class Tree(Pytree):
    """The tables, with the last row in use in each. `size` counts the nodes, root and leaves included.

    `returns` holds the moments of the trials' returns, and `length` their mean number of steps. `index` is None
    without transpositions. A method that reads its children has the nodes' `summaries` close together in a table of
    their own, and not in their rows. With a value function, `misfits` holds the moments of each node's guess less the
    value of its best action, taken when its last action was first tried.
    """

    nodes: Rows
    edges: Rows
    summaries: Rows | None
    last_node: Array
    last_edge: Array
    size: Array
    returns: SummedMoments
    length: Array
    index: Index | None
    misfits: SummedMoments | None

    @classmethod
    def empty(cls, environment: Environment, method: Method, budget: int, extras: Extras = PLAIN) -> Self:
        """A bare root, with room for any tree of `budget` trials or for the method's `max_nodes`."""
        levels = _widest_levels(environment, method, budget)
        nodes, edges = sum(levels), sum(min(level * environment.actions, budget) for level in levels)
        if extras.guesses:
            nodes = budget + 1
            edges = min(edges, 2 * budget if method.transpositions else budget)
        if method.max_nodes is not None:
            # In a tree, each edge leads to a node of its own.
            nodes = min(nodes, method.max_nodes)
            edges = min(edges, method.max_nodes * (environment.actions if method.transpositions else 1))
        nodes, edges = (1 + extras.room) * nodes, (1 + extras.room) * edges
        children = jnp.zeros(environment.outcomes, jnp.int32)
        words = environment.label_words
        labels = jnp.zeros((len(children), words), jnp.int32) if words else None
        counts = children if method.reads_children else None
        summary = method.leaf(jnp.int32(0))
        is_apart = method.reads_children and bool(jax.tree.leaves(summary))
        node = NodeRow(
            jnp.zeros(environment.actions, jnp.int32),
            jnp.int32(0),
            None if is_apart else summary,
            jnp.zeros(()) if environment.is_game else None,
            jnp.zeros(()) if extras.guesses else None,
            jnp.zeros(environment.actions) if extras.priors else None,
            *((jnp.zeros(words or 1, jnp.int32), jnp.int32(0)) if extras.room else ()),
        )

        def index() -> Index:
            if extras.guesses or extras.room:
                return Index.one_table(words or 1, nodes)
            return Index.empty(environment, min(max(levels), nodes))

        return cls(
            Rows.empty(nodes + 1, node, zeros=ROOT + 1),
            Rows.empty(edges + 1, EdgeRow(method.empty_edge(), children, labels, counts), zeros=1),
            Rows.empty(nodes + 1, summary, zeros=1) if is_apart else None,
            jnp.int32(ROOT),
            jnp.int32(EMPTY),
            jnp.int32(1),
            SummedMoments.empty(),
            jnp.ones(()),
            index() if method.transpositions else None,
            SummedMoments.empty() if extras.guesses else None,
        )

    def branches(self, method: Method, node: Array) -> tuple[Array, EdgeRow]:
        """The rows of a node's edges, and what `method` sees in them: a leading axis of actions."""
        row = self.nodes.read(node)
        edges = self.edges.read(row.edges)
        return row.edges, edges._replace(record=edges.seen(method, self.below(edges), row.sign))

    def with_node(self, row: Array, node: NodeRow) -> Self:
        """The tree with a node written. One past the table's end is left out."""
        if self.summaries is None:
            return self.replace(nodes=self.nodes.write(row, node))
        nodes = self.nodes.write(row, node._replace(summary=None))
        return self.replace(nodes=nodes, summaries=self.summaries.write(row, node.summary))

    def below(self, edges: EdgeRow) -> object:
        """The summaries of the children of a node's `edges`, for a method that reads them."""
        return () if self.summaries is None else self.summaries.read(jnp.maximum(edges.children, EMPTY))


@Jitted
def _empty_tree(environment: Environment, method: Method, *, budget: int, extras: Extras) -> Tree:
    """For its shapes alone, which `jit` remembers: `plan` asks for them at every call."""
    return Tree.empty(environment, method, budget, extras)


def tree_shapes(environment: Environment, method: Method, budget: int, extras: Extras) -> Tree:
    """A tree whose arrays are only shapes and types."""
    return _empty_tree.trace(environment, method, budget=budget, extras=extras).out_info


def tree_bytes(environment: Environment, method: Method, budget: int, extras: Extras = PLAIN) -> int:
    """The memory that one tree takes."""
    shapes = jax.tree.leaves(tree_shapes(environment, method, budget, extras))
    return sum(leaf.size * leaf.dtype.itemsize for leaf in shapes)


def _widest_levels(environment: Environment, method: Method, budget: int) -> list[int]:
    # A level is bounded by the branching above it, and by the trials, since each adds at most one to it.
    most = min(budget, environment.states or budget) if method.transpositions else budget
    levels = [1]
    for _ in range(1, environment.horizon):
        levels.append(min(levels[-1] * environment.actions * environment.outcomes, most))
    return levels
