"""One search from a given state, to act on."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from varde_jax.backend import NAMES
from varde_jax.backend.single import called
from varde_jax.core import checks, leaves, table
from varde_jax.core.hints import ON_ACCELERATOR
from varde_jax.core.moments import SummedMoments
from varde_jax.core.random import Stream
from varde_jax.core.tracing import Jitted, unchanging
from varde_jax.core.types import Steps
from varde_jax.engine.chunks import default_devices
from varde_jax.tree.environment import Environment, check_index
from varde_jax.tree.keeping import Memory
from varde_jax.tree.method import Method
from varde_jax.tree.search.guide import Guide, Prior, Value
from varde_jax.tree.search.rows import EMPTY
from varde_jax.tree.search.storage import ROOT, Tree
from varde_jax.tree.search.trial import Faults, Search, check_plan

__all__ = ["NO_ACTION", "Plan", "plan"]

NO_ACTION = -1
"""What stands for an action where there is none to take: −1. `plan` has an example."""


_Own = tuple[Memory | None, object, Array, Array]
"""What a batch of searches does not share: a memory, a state, a depth and a key."""


class Plan(NamedTuple):
    """What `plan` found at its root. In a game, the values are for the player who moves there.

    Attributes:
        action: The recommended action. It is `NO_ACTION`, −1, if none is legal or the search had a fault.
        values: [actions], the method's estimate of each action's value, discounted from the root. It is −∞
            for an action that is illegal or untried, and NaN after a fault.
        counts: [actions], the trials that began with each, those of a kept tree included.
        variances: [actions], the sample variance of the returns of this search's trials, and 0 below two trials.
        faults: Flags for what went wrong. Traced code cannot raise, so call `check` on what it returns.
        memory: The tree, for the next `plan`, if this one was given a `memory`. Otherwise None.

    >>> from varde_jax import tree
    >>> found = tree.plan(tree.sailing(3, horizon=6), tree.auto_varde(), budget=500, key=jax.random.key(0))
    >>> bool(found.values[found.action] == found.values.max()), found.check()
    (True, None)
    """

    action: Array
    values: Array
    counts: Array
    variances: Array
    faults: Faults
    memory: Memory | None = None

    def check(self) -> None:
        """Raise a `ValueError` that names the cause if this plan, or any in a batch of them, has a fault."""
        for message, marked in self.faults.messages().items():
            if np.any(marked):
                raise ValueError(message)


@unchanging()
def plan(
    problem: Environment,
    method: Method,
    *,
    budget: int,
    key: Array,
    state: object = None,
    depth: Steps | None = None,
    value: Value | None = None,
    prior: Prior | None = None,
    memory: Memory | None = None,
    backend: str | None = None,
) -> Plan:
    """Search from a state, and recommend an action. It works under `jit`, `vmap` and `lax.scan`.

    A `value` function and a `prior` guide the search as a network does in Silver et al., "Mastering the game of Go
    without human knowledge", Nature, 2017. The method still selects and backs up by its own rule, not by PUCT.

    No gradient passes through a search: `jax.grad` takes a plan for a constant, as a target for training should be.

    Args:
        problem: An environment, such as `tree.frozen_lake()` or `tree.custom(...)`.
        method: A search method, such as `tree.auto_varde()`.
        budget: The number of trials. It sets the size of the tree, so it cannot be traced.
        key: A JAX random key.
        state: The state at the root. By default, the problem's start.
        depth: The steps of the episode already taken, so that the search ends where the episode does. Leave
            it out to look a whole horizon ahead at every step.
        value: A function `value(key, state)` that guesses the return from a state on, for the player to move. A trial
            then stops at the first state that is new to the tree, and asks it. Without `depth` it is also asked at
            the horizon. It may use the key for a rollout, and may close over a network's traced parameters.
        prior: A function `prior(state)` that returns a weight, not a logit, for each action. An action with 1/k of the
            largest legal weight is left out until its node's k-th visit, and the method's choice among the others
            is weighted by them. Equal weights change nothing, and an action of weight 0 is never taken.
        memory: From `tree.memory`, or the `memory` of the last plan. The search goes on from what that one grew below
            `state`, and `budget` counts the new trials. It needs `depth` or `value`.
        backend: As for `simulate`, but the fused back end is only for a CPU. By default it is `"auto"` for a game, or
            with `value`, `prior` or `memory`, and `"xla"` for any other search.

    Returns:
        A `Plan`, with the recommended `action` and the `values` and `counts` of all actions.

    Raises:
        ValueError: For a bad argument; and, unless the call is traced, for a fault (see `Plan.check`).

    >>> from varde_jax import tree
    >>> found = plan(tree.sailing(3, horizon=6), tree.auto_varde(), budget=500, key=jax.random.key(0))
    >>> int(found.action), int(found.counts.sum())
    (7, 500)
    >>> arrived = plan(tree.sailing(3, horizon=6), tree.auto_varde(), budget=500, key=jax.random.key(0), state=71)
    >>> bool(arrived.action == NO_ACTION)
    True
    """
    guide = Guide.checked(value, prior, at_horizon=depth is None)
    method, budget = check_plan(problem, method, budget, guide.extras(0))
    if memory is not None:
        if not isinstance(memory, Memory):
            raise ValueError(
                f"memory must come from tree.memory, or be a plan's memory, got {type(memory).__name__}"
            )
        if depth is None and value is None:
            raise ValueError(
                "memory needs depth, the steps of the episode so far, or a value function: without them each search "
                "looks a step further than the last, and their returns cannot be averaged"
            )
        memory.check_fits(problem, method, budget, guide)
    depth = check_index("depth", 0 if depth is None else depth, problem.horizon)
    checks.key(key)
    discounted = memory is not None and bool(checks.is_traced(problem.discount) or problem.discount != 1)
    state = problem.start if state is None else problem.check_state(state)
    device = default_devices()[0]
    if backend is None:
        is_plain = not problem.is_game and value is None and prior is None and memory is None
        backend = "xla" if is_plain else "auto"
    if checks.choice("backend", backend, NAMES) == "fused" and device.platform != "cpu":
        raise ValueError('plan has the fused back end only on a CPU: use backend="auto" or "xla"')
    options = {"backend": backend if device.platform == "cpu" else "xla", "device": device, "budget": budget}
    with ON_ACCELERATOR(device.platform != "cpu"):
        own = memory, state, depth, key
        found = _plan(problem._as_drawn(), method, guide, own, discounted=discounted, **options)
    if not checks.is_traced(found):
        found.check()
    return found


@Jitted
def _plan(
    problem: Environment,
    method: Method,
    guide: Guide,
    own: _Own,
    *,
    backend: str,
    device: jax.Device,
    **static: Any,
) -> Plan:
    return called(backend, device, lambda own: _search(problem, method, guide, own, **static), own)


def _search(
    problem: Environment, method: Method, guide: Guide, own: _Own, *, budget: int, discounted: bool
) -> Plan:
    memory, state, depth, key = own
    stream = Stream.from_key(key)
    state, known = problem.nearest_state(state)
    faults = Faults.none()._replace(bad_root=~known | (depth < 0) | (depth > problem.horizon))
    search = Search(problem, method, state, depth, stream.at(0), budget, guide)
    if memory is None:
        tree = Tree.empty(problem, method, budget, guide.extras(0))
    else:
        tree = memory.recalled(search, discounted=discounted)
        kept = tree.returns.count
        # A key that is used twice must not add the same trials twice.
        search = search.replace(stream=stream.at(0, kept), kept=kept)

    # Not every method keeps the moments of its returns, so those of the root are kept here.
    def trial(
        number: Array, before: tuple[Tree, Faults, SummedMoments]
    ) -> tuple[Tree, Faults, SummedMoments]:
        tree, faults, returns = before
        tree, faults, action, sampled_return = search.trial(tree, faults, number)
        taken = jnp.arange(problem.actions) == action
        return tree, faults, leaves.where(taken, returns.add(sampled_return), returns)

    first = *search.begun(tree, faults), SummedMoments.empty((problem.actions,))
    tree, faults, returns = lax.fori_loop(0, budget, trial, first)
    rows, edges = tree.branches(method, jnp.int32(ROOT))
    tried, void = rows != EMPTY, jnp.stack(faults).any()
    if memory is not None and guide.prior is not None:  # an earlier prior may have allowed more
        tried &= guide.shares(state, problem.legal(state))[0] > 0
    action = table.pick(method.recommend(edges.record, tried), stream.at(1).uniform())
    return Plan(
        jnp.where(void, NO_ACTION, action),
        jnp.where(void, jnp.nan, jnp.where(tried, method.value(edges.record), -jnp.inf)),
        method.count(edges.record),
        jnp.where(tried, returns.variance, 0),
        faults,
        None if memory is None else memory.holding(tree, search, void),
    )
