"""The part of a tree that lies below one node, moved to the top of an empty tree of the same size."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from varde_jax.core import leaves
from varde_jax.core.hints import in_any_run
from varde_jax.core.moments import SummedMoments
from varde_jax.core.types import Real, Steps
from varde_jax.tree.method import Method
from varde_jax.tree.search.rows import EMPTY, Rows
from varde_jax.tree.search.storage import ROOT, EdgeRow, NodeRow, Tree
from varde_jax.tree.search.transpositions import Entry


def find(tree: Tree, label: Array, depth: Steps | None) -> Array:
    """The row of the most visited node with this label, at this depth or at any. It is `EMPTY` if there is none."""
    nodes = _all(tree.nodes, tree.last_node)
    matches = (nodes.label == label).all(axis=1) & (True if depth is None else nodes.depth == depth)
    return jnp.argmax(jnp.where(matches, nodes.visits, 0)).astype(jnp.int32)


def moved(
    tree: Tree, root: Array, empty: Tree, method: Method, *, depth: Array, room: int, discount: Real | None
) -> Tree:
    """`empty` with the nodes below `root`, which is then at `depth`. They take at most room/(room + 1) of it.

    With a `discount`, their rewards are discounted from the new root.
    """
    nodes, edges = _all(tree.nodes, tree.last_node), _all(tree.edges, tree.last_edge)
    steps = nodes.depth[root] - nodes.depth[ROOT]
    factor = None if discount is None else discount ** (-steps).astype(float)
    if factor is not None:  # a discount near 0 has left nothing to recover
        root = jnp.where(factor < 1e9, root, EMPTY)
    kept_nodes, kept_edges = _fitting(nodes, edges, root, room)
    others = kept_nodes & (jnp.arange(len(kept_nodes)) != root)
    node_rows = jnp.where(
        others, ROOT + jnp.cumsum(others, dtype=jnp.int32), jnp.where(kept_nodes, ROOT, EMPTY)
    )
    edge_rows = jnp.where(kept_edges, jnp.cumsum(kept_edges, dtype=jnp.int32), EMPTY)

    below = nodes.depth - nodes.depth[root]
    summaries = nodes.summary if tree.summaries is None else _all(tree.summaries, tree.last_node)
    if factor is not None:
        summaries = method.scale_node(summaries, factor)
        nodes = nodes._replace(guess=None if nodes.guess is None else factor * nodes.guess)
        edges = edges._replace(record=jax.vmap(method.scale_edge, (0, None))(edges.record, factor))
    nodes = nodes._replace(edges=edge_rows[nodes.edges], summary=summaries, depth=depth + below)
    edges = edges._replace(
        children=jnp.where(edges.children > EMPTY, node_rows[edges.children], edges.children)
    )

    entries = Entry(jnp.where(others, node_rows, EMPTY), nodes.label)
    found = empty.with_node(jnp.where(kept_nodes, node_rows, len(empty.nodes)), nodes).replace(
        edges=empty.edges.write(jnp.where(kept_edges, edge_rows, len(empty.edges)), edges),
        last_node=jnp.maximum(node_rows.max(), ROOT),
        last_edge=edge_rows.max(),
        index=None if empty.index is None else empty.index.filled(below - 1, entries),
    )
    return _with_moments(found, tree, method, steps, jnp.ones(()) if factor is None else factor)


def _with_moments(kept: Tree, last: Tree, method: Method, steps: Array, factor: Array) -> Tree:
    """`kept`, with what the `last` search learned of the scale of its returns, which it began `steps` earlier.

    Without that, a method that measures in their spread would take every gap for 0, and spoil the kept values.
    """
    records = kept.branches(method, jnp.int32(ROOT))[1].record
    counts = method.count(records)
    count, total = counts.sum(dtype=jnp.int32), jnp.where(counts > 0, counts * method.value(records), 0).sum()
    returns = last.returns.scaled(factor)
    returns = leaves.where(steps == 0, returns, SummedMoments(count, total, jnp.zeros(()), returns.spread))
    learned = returns, jnp.maximum(last.length - steps, 1), last.misfits and last.misfits.scaled(factor)
    returns, length, misfits = leaves.where(count > 0, learned, (kept.returns, kept.length, kept.misfits))
    return kept.replace(returns=returns, length=length, misfits=misfits)


def _all(rows: Rows, last: Array) -> Any:
    """Every record of a table. Those past the `last` in use are not set, and read as zeros."""
    numbers = jnp.arange(len(rows), dtype=jnp.int32)
    return rows.read(jnp.where(numbers <= last, numbers, EMPTY))


def _fitting(nodes: NodeRow, edges: EdgeRow, root: Array, room: int) -> tuple[Array, Array]:
    """Marks the nodes and the edges to keep.

    Where they are too many, the least visited nodes lose their edges. They keep their summaries, so that the values
    above them stay as they are.
    """
    rows = jnp.arange(len(nodes.visits), dtype=jnp.int32)
    owners = jnp.zeros(len(edges.children), jnp.int32).at[nodes.edges].set(rows[:, None]).at[EMPTY].set(EMPTY)

    def reach(least_visits: Array) -> tuple[Array, Array, Array]:
        def spread(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            taken = (loop[0] & (nodes.visits >= least_visits))[owners]
            children = jnp.where(taken[:, None] & (edges.children > EMPTY), edges.children, len(rows))
            reached = loop[0].at[children].set(True, mode="drop")
            return reached, taken, (reached != loop[0]).any()

        first = (rows == root) & (root != EMPTY), jnp.zeros(len(owners), bool), jnp.array(True)
        return *lax.while_loop(lambda loop: in_any_run(loop[2]), spread, first)[:2], least_visits

    def overflows(loop: tuple[Array, Array, Array]) -> Array:
        return jnp.any(jnp.array([kept.sum() > (len(kept) - 1) // (room + 1) * room for kept in loop[:2]]))

    everything = jnp.ones(len(rows), bool), jnp.ones(len(owners), bool), jnp.int32(0)
    return lax.while_loop(overflows, lambda loop: reach(loop[2] + 1 + loop[2] // 2), everything)[:2]
