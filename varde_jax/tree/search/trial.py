"""The search loop: one trial of one run, for any method and environment.

The descent only reads the tree, and notes what the backup will need. The backup only writes it: XLA would copy a table
that one loop both reads and writes.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from varde_jax.core import checks, leaves, precision, table
from varde_jax.core.pytree import Pytree, static
from varde_jax.core.random import Stream
from varde_jax.core.types import Flag, PerAction, Scalar, Steps
from varde_jax.engine.chunks import default_devices, require_memory
from varde_jax.engine.job import MOST_STEPS
from varde_jax.tree.environment import Environment
from varde_jax.tree.method import MOST_NODES, Method, Node, Visit
from varde_jax.tree.search import levels
from varde_jax.tree.search.guide import UNGUIDED, Guide, is_open
from varde_jax.tree.search.rows import EMPTY
from varde_jax.tree.search.storage import (
    LEAF,
    PLAIN,
    ROOT,
    EdgeRow,
    Extras,
    NodeRow,
    Tree,
    tree_bytes,
    turned,
)
from varde_jax.tree.search.transpositions import Entry

SIZE_ADVICE = "set the method's max_nodes, or lower the budget, the horizon or a custom problem's outcomes"


class Faults(NamedTuple):
    """What went wrong in a search. Any of them makes its results void. One that cannot happen may be None."""

    bad_reward: Array
    too_many_outcomes: Array
    too_many_nodes: Array
    bad_selection: Array
    bad_root: Array
    tiny_rewards: Array
    bad_player: Any
    bad_value: Any
    bad_prior: Any

    @classmethod
    def none(cls) -> "Faults":
        """No fault."""
        return cls(*(jnp.array(False) for _ in cls._fields))

    def marked(self, where: Flag, **found: Flag) -> "Faults":
        """These faults, and those that are `found` if `where` is true."""
        return self._replace(**{name: getattr(self, name) | (where & flag) for name, flag in found.items()})

    def messages(self) -> dict[str, Array]:
        """Each fault's message, and whether it applies."""
        flags = {
            "player returned something other than 0 or 1": self.bad_player,
            "value returned NaN, an infinity or a number larger than 1e15": self.bad_value,
            "prior must give the legal actions finite weights, none negative and not all zero (for logits, return "
            "their softmax)": self.bad_prior,
            "a legal action's reward was NaN, infinite or larger than 1e15 (divide all rewards by a power of "
            "ten)": self.bad_reward,
            "an action had more distinct next states than its edge has slots: raise the problem's outcomes, "
            "or merge states with its identify": self.too_many_outcomes,
            "the tree outgrew its node table: raise the method's max_nodes": self.too_many_nodes,
            "the method selected no legal action: its weights for them were NaN or all zero": (
                self.bad_selection
            ),
            "plan was given a state that the problem does not have, or a depth outside its horizon": self.bad_root,
            precision.TOO_SMALL: self.tiny_rewards,
        }
        return {message: flag for message, flag in flags.items() if flag is not None}


class Position(NamedTuple):
    """Where a descent stands after `length` steps. `live` is false once it has reached a leaf.

    Only a kept tree needs the `label`. With a value function, it may have `halted` to ask it, and `crossed` a new edge.
    """

    live: Flag
    node: Array
    state: object
    legal: PerAction
    parent_policy: PerAction
    length: Array
    faults: Faults
    label: Any = None
    halted: Any = None
    crossed: Any = None


class Stop(NamedTuple):
    """What the descent found at a node, if it was `live` there.

    Attributes:
        row: The node's row, and `node` what that holds.
        branches: Its edges.
        below: The summaries of their children, if the method reads those.
    """

    live: Flag
    row: Array
    node: NodeRow
    branches: EdgeRow
    below: object
    legal: PerAction
    parent_policy: PerAction


class Step(NamedTuple):
    """How it left the node: by the `edge` in a `row`. With transpositions, the child has a `place` and a `label`.

    The rewards are player 0's. With a value function, the trial `halts` at a child that it is to judge.
    """

    action: Array
    row: Array
    edge: EdgeRow
    outcome: Array
    slot: Array
    reward: Scalar
    expected_reward: Scalar
    ends: Flag
    open_actions: Array
    place: Any = None
    label: Any = None
    halts: Any = None


class Child(NamedTuple):
    """What a node hands to its parent's backup, for player 0. `before` and `visits` are from before the trial."""

    row: Array
    sampled_return: Scalar
    summary: object
    before: object
    visits: Array

    @classmethod
    def leaf(cls, summary: object) -> "Child":
        return cls(jnp.int32(LEAF), jnp.zeros(()), summary, summary, jnp.int32(0))


class Trial(NamedTuple):
    """The tree and the faults after a trial, and its first action and its return for the player at the root."""

    tree: Tree
    faults: Faults
    action: Array
    sampled_return: Array


class Search(Pytree):
    """A method at work from one root: `state`, reached after `depth` steps of the episode.

    Rewards are discounted from the root, so a method's settings mean the same at every depth. The trials that were
    `kept` from an earlier search count as part of the budget, and as spent.
    """

    environment: Environment
    method: Method
    state: object
    depth: Steps
    stream: Stream
    budget: int = static()
    guide: Guide = UNGUIDED
    kept: Array | None = None

    def begun(self, tree: Tree, faults: Faults) -> tuple[Tree, Faults]:
        """A tree whose root has what the value function gives every other node. A kept root's prior is renewed."""
        if self.guide.value is None:
            return tree, faults
        root = self._root(tree, faults)
        if self.guide.prior is not None:
            node, faults = self._weigh(tree.nodes.read(root.node), faults, root, root.live)
            tree = tree.replace(nodes=tree.nodes.write(root.node, node))
        root = root._replace(halted=root.live & (tree.nodes.read(root.node).visits == 0), faults=faults)
        node, _, faults = self._judge(tree, root, jnp.int32(-1))
        row = jnp.where(root.halted, ROOT, len(tree.nodes))
        return tree.with_node(row, node._replace(visits=jnp.int32(0))), faults

    def trial(self, tree: Tree, faults: Faults, number: Array) -> Trial:
        """Play the trial with this number, and add it to the tree."""
        environment, method = self.environment, self.method
        root = self._root(tree, faults)
        descend = partial(self._descend, tree, number)
        end, path, taken = levels.down(descend, lambda here: here.live, root, environment.horizon)
        if self.guide.value is not None:
            node, judged, found = self._judge(tree, end, number)
            row, last_node = _allocate(end.node, end.halted, tree.last_node, len(tree.nodes))
            size = tree.size + (end.halted & (end.node == EMPTY))
            tree = tree.with_node(row, node).replace(last_node=last_node, size=size)
            judged = judged._replace(row=jnp.where(row < len(tree.nodes), row, EMPTY))
            end = end._replace(faults=found)

        def back_up(loop: tuple[Tree, Child], level: Array) -> tuple[Tree, Child]:
            stop, step = levels.note_at(path, level)
            child = loop[1] if step.halts is None else leaves.where(step.halts, judged, loop[1])
            return self._back_up(loop[0], child, level, stop, step)

        if tree.index is not None:
            tree = tree.replace(index=tree.index.reaching(end.length))
        tree, top = levels.up(back_up, (tree, Child.leaf(method.leaf(jnp.int32(0)))), taken)
        sign = environment.sign(self.state)
        sampled_return = top.sampled_return if sign is None else sign * top.sampled_return
        returns = tree.returns.add(sampled_return)
        length = tree.length + (jnp.maximum(end.length, 1) - tree.length) / returns.count
        limit = method.max_nodes
        faults = end.faults._replace(
            too_many_nodes=faults.too_many_nodes if limit is None else tree.size > limit,
            tiny_rewards=method.ignores_scale & precision.underflows(jnp.abs(returns.total), returns.spread),
        )
        action = jnp.where(root.live, path[1].action[0], 0)
        return Trial(tree.replace(returns=returns, length=length), faults, action, sampled_return)

    def at_root(self, tree: Tree) -> Node:
        """The root, as the next trial will see it."""
        root = self._root(tree, Faults.none())
        return self._view(tree, self._stop(tree, root, self._arrive(tree, root, root.live)[0]))

    def _stop(self, tree: Tree, here: Position, node: NodeRow) -> Stop:
        branches = tree.edges.read(node.edges)
        legal = here.legal if node.prior is None else here.legal & is_open(node.prior, node.visits + 1)
        return Stop(here.live, here.node, node, branches, tree.below(branches), legal, here.parent_policy)

    def _root(self, tree: Tree, faults: Faults) -> Position:
        environment = self.environment
        legal = environment.legal(self.state)
        live = legal.any() & (self.depth < environment.horizon)
        label = None if tree.nodes.blank.label is None else environment.label_of(self.state)
        halted = None if self.guide.value is None else jnp.array(False)
        policy = jnp.ones(len(legal))
        return Position(
            live, jnp.int32(ROOT), self.state, legal, policy, jnp.int32(0), faults, label, halted, halted
        )

    def _arrive(self, tree: Tree, here: Position, counts: Flag) -> tuple[NodeRow, Faults]:
        """The row of a position's node, with what follows from its state. Faults are marked if it `counts`."""
        node, faults = tree.nodes.read(here.node), here.faults
        if self.environment.is_game:
            node = node._replace(sign=self.environment.sign(here.state))
            faults = faults.marked(counts, bad_player=node.sign == 0)
        if here.label is not None:
            node = node._replace(label=here.label, depth=self.depth + here.length)
        return node, faults

    def _weigh(self, node: NodeRow, faults: Faults, here: Position, counts: Flag) -> tuple[NodeRow, Faults]:
        if self.guide.prior is None:
            return node, faults
        prior, is_bad = self.guide.shares(here.state, here.legal)
        return node._replace(prior=prior), faults.marked(counts, bad_prior=is_bad)

    def _judge(self, tree: Tree, end: Position, number: Array) -> tuple[NodeRow, Child, Faults]:
        """The node at which a descent halted, by the value function. One that is not new averages its guesses."""
        node, faults = self._weigh(*self._arrive(tree, end, end.halted), end, end.halted)
        value = self.guide.guess(self.stream.at(number, 4 * self.environment.horizon).key(), end.state)
        faults = faults.marked(end.halted, bad_value=~(jnp.abs(value) <= checks.LARGEST))
        value *= self.environment.discount ** end.length.astype(float)
        guess = node.guess + (value - node.guess) / (node.visits + 1)
        summary, before = (
            turned(self.method, self.method.new_node(x), node.sign) for x in (guess, node.guess)
        )
        if tree.summaries is not None:  # a graph's node may have tried actions, which know better
            summary = leaves.where((node.edges != EMPTY).any(), tree.summaries.read(end.node), summary)
        child = Child(
            end.node, value if node.sign is None else node.sign * value, summary, before, node.visits
        )
        return node._replace(visits=node.visits + 1, summary=summary, guess=guess), child, faults

    def _descend(
        self, tree: Tree, number: Array, here: Position, level: Array
    ) -> tuple[Position, tuple[Stop, Step]]:
        environment = self.environment

        def draw(index: int) -> Stream:
            return self.stream.at(number, 4 * level + index)

        node, faults = self._arrive(tree, here, here.live)
        if self.guide.value is None:  # new nodes are then passed through, so priors are not stored
            node, faults = self._weigh(node, faults, here, here.live)
        stop = self._stop(tree, here, node)
        policy = jnp.where(stop.legal, self.method.select(self._view(tree, stop)), 0).astype(float)
        choice = table.pick(policy if node.prior is None else policy * node.prior, draw(3).uniform())
        action = jnp.maximum(choice, 0)

        moved = environment.sample(here.state, action, environment.noise(draw))
        discount = table.read(environment.discount ** jnp.arange(environment.horizon, dtype=float), level)
        rewards = discount * moved.reward, discount * moved.expected_reward
        is_last = self.depth + level + 1 >= environment.horizon
        ends = ~moved.legal.any() if self.guide.at_horizon else is_last | ~moved.legal.any()
        # Where outcomes are labelled, all leaves of an edge share a slot: their states do not matter.
        outcome = jnp.where(ends, 0, moved.outcome) if environment.label_words else moved.outcome
        row = table.read(node.edges, action)
        edge = tree.edges.read(row)
        slot = edge.slot(outcome)
        step = Step(action, row, edge, outcome, slot, *rewards, ends, environment.open_actions(moved.legal))
        child = jnp.maximum(edge.child(slot), EMPTY)
        if tree.index is not None:
            label = environment.label(moved)
            place, child = tree.index.find(level, label)
            step = step._replace(place=place, label=label)

        faults = faults.marked(
            here.live,
            bad_reward=~(jnp.abs(step.reward) <= checks.LARGEST),
            too_many_outcomes=slot >= environment.outcomes,
            bad_selection=choice < 0,
        )
        # A finished trial idles in its last state, so the environment is not stepped from a terminal one.
        live = here.live & ~ends
        state, legal = leaves.where(live, (moved.state, moved.legal), (here.state, here.legal))
        child = jnp.where(live, child, EMPTY)
        policy = here.parent_policy if environment.is_game else policy  # it may be the opponent's
        after = Position(live, child, state, legal, policy, here.length + here.live, faults)
        if here.label is not None:
            after = after._replace(label=jnp.where(live, environment.label(moved), here.label))
        if here.halted is not None:
            # In a graph a new edge may lead to an old node. Halting at the second bounds the table of edges.
            step = step._replace(halts=live & ((child == EMPTY) | is_last | (here.crossed & (row == EMPTY))))
            child = jnp.where(here.halted, here.node, child)
            after = after._replace(live=live & ~step.halts, node=child, halted=here.halted | step.halts)
            after = after._replace(crossed=here.crossed | (row == EMPTY))
        return after, (stop, step)

    def _back_up(self, tree: Tree, child: Child, level: Array, stop: Stop, step: Step) -> tuple[Tree, Child]:
        method, no_node, no_edge = self.method, len(tree.nodes), len(tree.edges)
        child = leaves.where(step.ends, Child.leaf(method.leaf(step.open_actions)), child)
        sign = stop.node.sign
        visit = self._visit(step, child, sign)._replace(earlier_visits=stop.node.visits)
        edge = step.edge.with_child(step.slot, step.outcome, child.row)
        edge = edge._replace(record=method.back_up_edge(edge.record, visit))
        taken = jnp.arange(len(stop.legal)) == step.action
        branches, below = jax.vmap(leaves.where, (0, None, 0))(taken, edge, stop.branches), stop.below
        if method.reads_children:  # any of the edges may lead to the child
            below = leaves.where((branches.children == child.row) & (child.row > EMPTY), child.summary, below)
        view = self._view(tree, stop._replace(branches=branches, below=below))
        view = view._replace(tried=view.tried | taken)
        summary = turned(method, method.back_up_node(view), sign)
        if tree.misfits is not None:
            is_complete = stop.live & (step.row == EMPTY) & (view.tried | ~view.legal).all()
            misfit = stop.node.guess - table.largest(method.value(view.edges), view.tried)
            tree = tree.replace(misfits=leaves.where(is_complete, tree.misfits.add(misfit), tree.misfits))

        row, last_node = _allocate(stop.row, stop.live, tree.last_node, no_node)
        edge_row, last_edge = _allocate(step.row, stop.live, tree.last_edge, no_edge)
        # A row past its table's end is not written, so nothing may point to it.
        edges = jnp.where(taken & (edge_row < no_edge), edge_row, stop.node.edges)
        link = jnp.where(row < no_node, row, EMPTY)
        size = tree.size + (stop.live & (stop.row == EMPTY)) + (stop.live & step.ends & visit.is_new)
        entry = Entry(jnp.where(stop.live, child.row, EMPTY), step.label)
        node = stop.node._replace(edges=edges, visits=view.visits, summary=summary)
        tree = tree.with_node(row, node._replace(prior=None) if node.guess is None else node).replace(
            edges=tree.edges.write(edge_row, edge),
            last_node=last_node,
            last_edge=last_edge,
            size=jnp.minimum(size, 2 * MOST_NODES),
            index=None if tree.index is None else tree.index.add(level, step.place, entry),
        )
        before = summary if method.reads_children else stop.node.summary
        sampled_return = visit.sampled_return if sign is None else sign * visit.sampled_return
        return tree, Child(link, sampled_return, summary, before, stop.node.visits)

    def _visit(self, step: Step, child: Child, sign: Array | None) -> Visit:
        _, future, summary, before, visits = child
        if self.method.reads_children:
            summary = before = leaves.where(step.ends, summary, jax.tree.map(jnp.zeros_like, summary))
            visits = jnp.where(step.ends, 0, step.edge.arrivals(step.slot))
        rewards = step.reward, step.expected_reward, step.reward + future
        if sign is not None:
            rewards = jax.tree.map(lambda reward: sign * reward, rewards)
            summary, before = (turned(self.method, each, sign) for each in (summary, before))
        return Visit(*rewards, summary, before, visits, step.ends, step.edge.child(step.slot) == EMPTY)

    def _view(self, tree: Tree, stop: Stop) -> Node:
        node = stop.node
        tried, records = node.edges != EMPTY, stop.branches.seen(self.method, stop.below, node.sign)
        budget = self.budget if self.kept is None else self.budget + self.kept
        so_far = tree.returns.spread, tree.length, tree.returns.count.astype(float) / budget
        misfit = None if tree.misfits is None else tree.misfits.spread + tree.misfits.mean**2
        guides = node.guess, node.prior, misfit
        return Node(stop.legal, tried, records, node.visits + 1, stop.parent_policy, *so_far, *guides)


def check_search(
    environment: Environment, method: object, budget: int, *, trees: int, extras: Extras = PLAIN
) -> Method:
    """The method to search with, if it suits `environment` and this many of its trees fit in memory."""
    if not isinstance(method, Method):
        raise ValueError(f"method must be a tree-search method, such as tree.auto_varde(), got {method!r}")
    method = method.guided() if extras.guesses else method
    if method.needs_model and environment.label_words:
        raise ValueError(
            'edge_reward="frozen" reads the true transition law, which a sampled problem does not have: '
            'use edge_reward="running"'
        )
    require_memory(tree_bytes(environment, method, budget, extras), trees, default_devices()[0], SIZE_ADVICE)
    return method


def check_plan(problem: object, method: object, budget: int, extras: Extras) -> tuple[Method, int]:
    """The method to search with and `budget`, if a caller's arguments make one search."""
    if not isinstance(problem, Environment):
        raise ValueError(f"problem must be a search problem, such as tree.frozen_lake(), got {problem!r}")
    budget = checks.integer("budget", budget, low=1, high=MOST_STEPS)
    return check_search(problem, method, budget, trees=1, extras=extras), budget


def _allocate(row: Array, live: Array, last: Array, end: int) -> tuple[Array, Array]:
    """The row to write, and the last in use: the next free one if `row` is missing, `end` if it is masked."""
    last = jnp.minimum(last + (live & (row == EMPTY)), end)
    return jnp.where(live, jnp.where(row == EMPTY, last, row), end), last
