"""The value of a tree's recommended policy, which plays uniformly once it has left the tree.

In a graph it follows the node of whatever state it reaches, even by an edge that no trial took there. In a game
it is the policy of the player who moves first, against an opponent who picks uniformly among the minimax moves.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from varde_jax.core import leaves, table
from varde_jax.core.hints import in_any_run
from varde_jax.core.pytree import Pytree, static
from varde_jax.core.random import Stream
from varde_jax.core.types import Flag, Numbers, PerAction, Real
from varde_jax.tree.environment import Environment
from varde_jax.tree.method import Method
from varde_jax.tree.search import levels
from varde_jax.tree.search.rows import EMPTY, Rows
from varde_jax.tree.search.storage import ROOT, Tree
from varde_jax.tree.search.transpositions import BLOCK, Entry, Index

_EXPANDED = 16
"""The nodes that the exact evaluation expands at once."""


class Reached(NamedTuple):
    """A node that the policy reaches, and the probability that it does."""

    node: Array
    state: Array
    depth: Array
    chance: Array


class Exact(Pytree):
    """`uniform_values` is [horizon + 1, states]: the value of uniform play from each depth and state.

    In a game, `replies` is [horizon, states, actions], and marks the opponent's minimax moves. No policy is worth less
    than `worst`. It reads the tables of a `Tabular` environment.

    The value is a sum over the nodes that the policy reaches, so the cost follows their number and not the
    size of the tables. They wait on a stack, sorted by depth, which holds at most one block's children for
    each depth. A graph has too many paths for that, so its nodes are valued by backward induction.
    """

    uniform_values: Numbers
    worst: Real
    replies: Numbers | None = None

    def policy_value(self, environment: Any, method: Method, tree: Tree, stream: Stream) -> Array:
        if environment.is_game:
            environment = environment.replace(
                rewards=environment.sign(environment.start) * environment.rewards
            )
        if tree.index is None:
            return self._of_tree(environment, method, tree)
        return self._of_graph(environment, method, tree, tree.index)

    def _played(self, recommended: Array, depth: Array, state: Array) -> Array:
        if self.replies is None:
            return recommended
        replies = self.replies[depth, state]
        return jnp.where(replies.any(), replies, recommended)

    def _of_graph(self, environment: Any, method: Method, tree: Tree, index: Index) -> Array:
        def value(here: Entry, depth: Array, below: Array) -> Array:
            rows, edges = tree.branches(method, here.node)
            recommended, state = method.recommend(edges.record, rows != EMPTY), here.label[0]
            recommended = self._played(recommended, depth, state)
            states = environment.successors[state]
            places, children = jax.vmap(jax.vmap(lambda state: index.find(depth, state[None])))(states)
            future = jnp.where(children > EMPTY, below[places], self.uniform_values[depth + 1, states])
            rewards = environment.discount ** depth.astype(float) * environment.rewards[state]
            values = (environment.probabilities[state] * (rewards + future)).sum(axis=1)
            return jnp.where(recommended, values, 0).sum() / jnp.maximum(recommended.sum(), 1)

        def level(below: Array, level: Array) -> Array:
            return lax.map(lambda here: value(here, level + 1, below), index.level(level), batch_size=BLOCK)

        # The deepest level that any trial reached holds only leaves.
        below = levels.up(level, jnp.zeros(index.width), levels.covering(index.reached - 1))
        return value(Entry(jnp.int32(ROOT), jnp.int32(environment.start)[None]), jnp.int32(0), below)

    def _of_tree(self, environment: Any, method: Method, tree: Tree) -> Array:
        def expand(here: Reached) -> tuple[Array, Reached]:
            rows, edges = tree.branches(method, here.node)
            recommended = self._played(method.recommend(edges.record, rows != EMPTY), here.depth, here.state)
            share = jnp.where(recommended, here.chance / recommended.sum(), 0)
            chances = share[:, None] * environment.probabilities[here.state]
            states = environment.successors[here.state]
            rewards = environment.discount ** here.depth.astype(float) * environment.rewards[here.state]
            beyond = jnp.where(edges.children > EMPTY, 0, self.uniform_values[here.depth + 1, states])
            below = Reached(edges.children, states, jnp.full_like(states, here.depth + 1), chances)
            return (chances * (rewards + beyond)).sum(), below

        def next_block(loop: tuple[Rows, Array, Array]) -> tuple[Rows, Array, Array]:
            stack, height, value = loop
            base = jnp.maximum(height - _EXPANDED, 0)
            places = base + jnp.arange(_EXPANDED, dtype=jnp.int32)
            block = stack.read(places)
            values, below = jax.vmap(expand)(
                block._replace(chance=jnp.where(places < height, block.chance, 0))
            )
            below = jax.tree.map(jnp.ravel, below)
            waits = (below.node > EMPTY) & (below.chance > 0)
            heights = base + jnp.cumsum(waits, dtype=jnp.int32)
            return (
                stack.write(jnp.where(waits, heights - 1, len(stack)), below),
                heights[-1],
                value + values.sum(),
            )

        root = Reached(jnp.int32(ROOT), jnp.int32(environment.start), jnp.int32(0), jnp.ones(()))
        room = min(
            _EXPANDED * environment.actions * environment.outcomes * environment.horizon, len(tree.nodes)
        )
        stack = Rows.empty(room + _EXPANDED, root, zeros=_EXPANDED).write(jnp.int32(0), root)
        # The runs share the loop's condition, or vmap would copy every stack at each pass.
        return lax.while_loop(
            lambda loop: in_any_run(loop[1] > 0), next_block, (stack, jnp.int32(1), jnp.zeros(()))
        )[2]


Position = tuple[Flag, Array, object, PerAction]
"""Whether an episode goes on, and its node, state and legal actions."""


class Sampled(Pytree):
    """The mean return of `episodes` episodes."""

    episodes: int = static()

    def policy_value(self, environment: Environment, method: Method, tree: Tree, stream: Stream) -> Array:
        def episode(stream: Stream) -> Array:
            def step(here: Position, depth: Array) -> tuple[Position, Array]:
                live, node, state, legal = here
                rows, edges = tree.branches(method, node)
                options = jnp.where(node == EMPTY, legal, method.recommend(edges.record, rows != EMPTY))
                action = table.pick(options, stream.at(depth, 0).uniform())
                moved = environment.sample(state, action, environment.noise(stream.at(depth, 1).at))
                reward = jnp.where(live, environment.discount ** depth.astype(float) * moved.reward, 0)
                if tree.index is None:
                    edge = tree.edges.read(table.read(rows, action))
                    child = jnp.maximum(edge.child(edge.slot(moved.outcome)), EMPTY)
                else:
                    child = jnp.where(
                        node == EMPTY, EMPTY, tree.index.find(depth, environment.label(moved))[1]
                    )
                live &= moved.legal.any()
                node = jnp.where(live, child, EMPTY)
                state, legal = leaves.where(live, (moved.state, moved.legal), (state, legal))
                return (live, node, state, legal), reward

            start = jnp.array(True), jnp.int32(ROOT), environment.start, environment.legal(environment.start)
            _, rewards, taken = levels.down(step, lambda here: here[0], start, environment.horizon)
            return jnp.where(jnp.arange(environment.horizon) < taken, rewards, 0).sum()

        return jax.vmap(episode)(stream.at(jnp.arange(self.episodes))).mean()
