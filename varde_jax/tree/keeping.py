"""A tree that one call of `plan` hands to the next."""

import jax
import jax.numpy as jnp
from jax import Array

from varde_jax.core import checks
from varde_jax.core.pytree import Pytree, static
from varde_jax.core.tracing import unchanging
from varde_jax.tree.environment import Environment
from varde_jax.tree.method import Method
from varde_jax.tree.search import subtree
from varde_jax.tree.search.guide import Guide, Prior, Value
from varde_jax.tree.search.rows import EMPTY
from varde_jax.tree.search.storage import Tree, tree_shapes
from varde_jax.tree.search.trial import Search, check_plan


class Memory(Pytree):
    """The last search's `tree`, without its index, and whether that search went `past_horizon` by a value function.

    `budget` and `room` are those of `memory`, and set the size of the tables. `rule` is the class of its method, whose
    records another might misread.
    """

    tree: Tree
    past_horizon: Array
    budget: int = static()
    room: int = static()
    rule: type = static()

    def check_fits(self, problem: Environment, method: Method, budget: int, guide: Guide) -> None:
        """Raise a `ValueError` unless this memory was made for such a search."""
        if budget > self.budget:
            raise ValueError(f"memory was made for a budget of at most {self.budget}, got {budget}")
        wanted = tree_shapes(problem, method, self.budget, guide.extras(self.room)).replace(index=None)
        if type(method) is not self.rule or _layout(self.tree) != _layout(wanted):
            raise ValueError(
                "memory does not fit this search: give tree.memory the same problem, method, value and prior as "
                "plan, and give plan one memory, not a batch of them"
            )

    def recalled(self, search: Search, *, discounted: bool) -> Tree:
        """The tree that `search` starts with: what the last one grew below the same state, or else a bare root."""
        problem, past_horizon = search.environment, search.guide.at_horizon
        root = subtree.find(self.tree, problem.label_of(search.state), None if past_horizon else search.depth)
        return subtree.moved(
            self.tree,
            jnp.where(self.past_horizon == past_horizon, root, EMPTY),
            Tree.empty(problem, search.method, self.budget, search.guide.extras(self.room)),
            search.method,
            depth=jnp.asarray(search.depth),
            room=self.room,
            discount=problem.discount if discounted else None,
        )

    def holding(self, tree: Tree, search: Search, void: Array) -> "Memory":
        """This memory after `search` has grown `tree`. One that is `void` for a fault is forgotten."""
        tree = tree.replace(index=None, last_node=jnp.where(void, EMPTY, tree.last_node))
        return self.replace(tree=tree, past_horizon=jnp.array(search.guide.at_horizon))


@unchanging()
def memory(
    problem: Environment,
    method: Method,
    *,
    budget: int,
    value: Value | None = None,
    prior: Prior | None = None,
    room: int = 2,
) -> Memory:
    """Space in which `plan` keeps its tree from one move to the next. Its size never changes.

    Give it to the first `plan`, and give each later one the `memory` of the plan before. A search then starts with all
    that the last one learned below its state, however many moves were made in between. Keeping the subtree is
    as in Silver et al., "Mastering the game of Go without human knowledge", Nature, 2017.

    Kept nodes hold what `value` and `prior` said of them, so start a new memory when a network's weights change. Only
    the root's prior is asked again, so that it may have fresh noise at each move.

    Args:
        problem: That of `plan`.
        method: That of `plan`.
        budget: The largest budget that `plan` will be given.
        value: That of `plan`, if it has one.
        prior: That of `plan`, if it has one.
        room: The space for the kept part, as a multiple of what one search can add. Where that part is larger, its
            least visited nodes keep their values and forget what lies below them.

    Returns:
        An empty memory. It is a pytree of arrays, so it can be the carry of `lax.scan`.

    >>> from varde_jax import tree
    >>> lake, method = tree.frozen_lake(["SFG"], horizon=3), tree.uct()
    >>> empty = tree.memory(lake, method, budget=50)
    >>> found = tree.plan(lake, method, budget=50, key=jax.random.key(0), depth=0, memory=empty)
    >>> found = tree.plan(lake, method, budget=50, key=jax.random.key(1), state=1, depth=1, memory=found.memory)
    >>> int(found.counts.sum()) > 50
    True
    """
    room = checks.integer("room", room, low=1, high=1000)
    extras = Guide.checked(value, prior).extras(room)
    method, budget = check_plan(problem, method, budget, extras)
    shapes = tree_shapes(problem, method, budget, extras).replace(index=None)
    return Memory(jax.tree.map(jnp.zeros_like, shapes), jnp.array(False), budget, room, type(method))


def _layout(tree: Tree) -> object:
    leaves, structure = jax.tree.flatten(tree)
    return structure, [(leaf.shape, leaf.dtype) for leaf in leaves]
