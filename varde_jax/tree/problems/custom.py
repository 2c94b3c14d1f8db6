"""Environments that can only be sampled."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from varde_jax.core import checks, returned
from varde_jax.core.pytree import added, static
from varde_jax.core.random import Stream
from varde_jax.core.types import Numbers
from varde_jax.tree.environment import (
    MOST_ACTIONS,
    MOST_OUTCOMES,
    Environment,
    Transition,
    check_horizon,
)
from varde_jax.tree.evaluation import Sampled
from varde_jax.tree.problems.fingerprint import fingerprint
from varde_jax.tree.run import TreeRun, make_run


class Custom(Environment):
    """The arguments of `custom`. An outcome's label is the fingerprint of its state."""

    label_words = 2

    parameters: object
    root_values: Numbers | None
    episodes: int = static()
    sampler: Callable[..., object] = static()
    rule: Callable[..., ArrayLike] | None = static()
    identify: Callable[..., object] | None = static()
    player: Callable[..., ArrayLike] | None = added(default=None, static=True)

    @property
    def is_game(self) -> bool:
        return self.player is not None

    def sign(self, state: object) -> Array | None:
        if self.player is None:
            return None
        player = returned.array("player must return one number, 0 or 1", self.player(state))
        return (player == 0).astype(float) - (player == 1)

    def label_of(self, state: object) -> Array:
        return self._label(state, self.legal(state))

    def _label(self, state: object, legal: Array) -> Array:
        # States that share a node must share their actions and their player, or its policy would not fit some.
        return fingerprint(
            state if self.identify is None else (self.identify(state), legal, self.sign(state))
        )

    def label(self, moved: Transition) -> Array:
        return moved.outcome

    def legal(self, state: object) -> Array:
        if self.rule is None:
            return jnp.ones(self.actions, bool)
        rule = f"legal must return one bool for each of the {self.actions} actions"
        return returned.array(rule, self.rule(state, *self._extra), (self.actions,), bool)

    def noise(self, draw: Callable[[int], Stream]) -> Stream:
        return draw(0)

    def sample(self, state: object, action: Array, noise: Stream) -> Transition:
        successor, reward, done = self.checked_step(noise.key(), state, action)
        successor = _cast("the next state that step returns", successor, state)
        legal = self.legal(successor)
        label = self._label(successor, legal)
        return Transition(successor, reward, reward, legal & ~done, label)

    def checked_step(self, key: Array, state: object, action: Array) -> tuple[object, Array, Array]:
        """The user's step, with its shapes checked."""
        result = self.sampler(key, state, action, *self._extra)
        if not isinstance(result, tuple | list) or len(result) != 3:
            got = f"{len(result)} values" if isinstance(result, tuple | list) else "one value"
            raise ValueError(f"step must return (next_state, reward, done), got {got}")
        successor = _like("the next state that step returns", result[0], state)
        reward, done = _arrays("the reward and done that step returns", result[1:])
        for name, value in (("reward", reward), ("done", done)):
            if getattr(value, "shape", None) != ():
                got = f"shape {value.shape}" if isinstance(value, Array) else repr(value)
                advice = " (in a game, return player 0's, and give player)" * (got == "shape (2,)")
                raise ValueError(f"step must return a single number as {name}, got {got}{advice}")
        if jnp.issubdtype(done.dtype, jnp.floating):
            raise ValueError(
                f"step must return (next_state, reward, done) with a bool as done, got {done.dtype}"
            )
        return successor, reward.astype(float), done.astype(bool)

    def check_state(self, state: object) -> object:
        return _cast("state", _like("state", state, self.start), self.start)

    def prepare(self, method: object, budget: int) -> TreeRun:
        # A policy's value in a game is that against minimax, which samples cannot give.
        evaluation = None if self.is_game else Sampled(self.episodes)
        return make_run(self, method, budget, evaluation, self.root_values)

    @property
    def _extra(self) -> tuple[object, ...]:
        return () if self.parameters is None else (self.parameters,)


def custom(
    step: Callable[..., tuple[object, ArrayLike, ArrayLike]],
    start: object,
    *,
    actions: int,
    horizon: int,
    outcomes: int = 8,
    legal: Callable[..., Array] | None = None,
    identify: Callable[..., object] | None = None,
    discount: float = 1.0,
    parameters: object = None,
    episodes: int = 100,
    root_values: Sequence[float] | Numbers | None = None,
    player: Callable[..., ArrayLike] | None = None,
) -> Custom:
    """Your own environment, from a function that samples one step.

    Args:
        step: A pure JAX function `step(key, state, action)` that returns `(next_state, reward, done)`. Once
            `done` is true the next state is ignored, so the environment may reset itself.
        start: The state at the root: any pytree of arrays.
        actions: The number of actions, at most 65,536. They are 0, 1, and so on.
        horizon: The most steps of an episode, at most 10,000.
        outcomes: The most distinct next states of one action in one state, at most 4,096. All that end the
            episode count as one. A search that meets more is an error.
        legal: A function `legal(state)` that returns a bool for each action. By default all are legal. A
            state with no legal action is terminal.
        identify: A function of a state that returns the part of it which tells outcomes apart. By default
            that is all of it. Use it to leave out a stored key, or to round a continuous state. States whose
            legal actions differ are never merged. With transpositions it merges states across paths too.
        discount: The reward of step t, counted from 0, is multiplied by discountᵗ.
        parameters: An optional pytree of numbers, which is passed to `step` and `legal` as a last argument.
            New values of them compile nothing again.
        episodes: The episodes that estimate `policy_value` at each checkpoint, at most 10⁶.
        root_values: The optimal value of each action at `start`, if you know them. `root_regret`,
            `root_error` and `estimate_abs_error` need them. Those of illegal actions are ignored. They are
            refused if the policies found earn clearly more than they allow. In a game they are for the player who
            moves at `start`, and are not checked.
        player: For a zero-sum game of two players, a function `player(state)` that returns who moves, 0 or 1. The
            rewards are then player 0's. A player may move several times in a row.

    Returns:
        A problem for `simulate` or `plan`, whose `step(key, state, action)` plays one move. A game has no
        `policy_value`, which would need its minimax opponent.

    >>> def step(key, position, action):  # action 1 tries to move right, and position 3 pays
    ...     position += action * jax.random.bernoulli(key, 0.8)
    ...     return position, position == 3, position == 3
    >>> corridor = custom(step, 0, actions=2, horizon=5, outcomes=2)
    >>> corridor.actions, corridor.is_game
    (2, False)
    """
    last = ["parameters"] * (parameters is not None)
    checks.function("step", step, ["key", "state", "action", *last])
    for name, function, more in ("legal", legal, last), ("identify", identify, []), ("player", player, []):
        if function is not None:
            checks.function(name, function, ["state", *more])
    problem = Custom(
        start=_arrays("start", start),
        discount=checks.probability("discount", discount),
        horizon=check_horizon(horizon),
        actions=checks.integer("actions", actions, low=1, high=MOST_ACTIONS),
        outcomes=checks.integer("outcomes", outcomes, low=1, high=MOST_OUTCOMES),
        parameters=_arrays("parameters", parameters),
        root_values=None,
        episodes=checks.integer("episodes", episodes, low=1, high=10**6),
        sampler=step,
        rule=legal,
        identify=identify,
        player=player,
    )
    problem = problem.replace(start=_settled_start(problem))
    jax.eval_shape(lambda: problem.sample(problem.start, jnp.int32(0), Stream.from_seed(0)))
    if player is not None and not checks.is_traced(sign := problem.sign(problem.start)) and sign == 0:
        raise ValueError(f"player must return 0 or 1, but gives {player(problem.start)} at start")
    return problem if root_values is None else problem.replace(root_values=_root_values(problem, root_values))


def _settled_start(problem: Custom) -> object:
    """The start in the types that its successors have. One written as 0 may turn to floats after some steps."""

    def types(state: object) -> list[DTypeLike]:
        return [leaf.dtype for leaf in jax.tree.leaves(state)]

    def after(state: object) -> object:
        return problem.checked_step(Stream.from_seed(0).key(), state, jnp.int32(0))[0]

    start, before = problem.start, None
    while types(start) != before:
        start, before = jax.tree.map(_widened, start, jax.eval_shape(after, start)), types(start)
    return start


def _root_values(problem: Custom, values: Sequence[float] | Numbers) -> Numbers:
    if not np.iterable(values) or len(values) != problem.actions:
        raise ValueError(f"root_values must have one number for each of the {problem.actions} actions")
    legal = problem.legal(problem.start)
    xp = checks.numerics((legal, values))
    checked = checks.array("root_values", xp.where(legal, xp.asarray(values), 0), ndim=1)
    return xp.where(legal, checked, -np.inf)


def _arrays(name: str, value: object) -> Any:
    try:
        return jax.tree.map(jnp.asarray, value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a pytree of arrays or numbers: {error}") from None


def _like(name: str, state: object, model: object) -> object:
    """`state` as arrays, if it has the structure and shapes of `model`."""
    state = _arrays(name, state)
    returned.like(f"{name} must have the structure and the shapes of start", state, model)
    return state


def _cast(name: str, state: object, model: object) -> object:
    """`state` in the types of `model`, unless that would truncate it."""

    def cast(path: jax.tree_util.KeyPath, leaf: Array, other: Array) -> Array:
        result = _as(leaf, other.dtype)
        if leaf.dtype != other.dtype and jnp.isdtype(other.dtype, ("bool", "integral")):
            if checks.is_traced(result):
                fits = jnp.isdtype(leaf.dtype, "bool" if other.dtype == bool else ("bool", "integral"))
            else:
                fits = np.array_equal(result, leaf)
            if not fits:
                raise ValueError(
                    f"{name} holds {leaf.dtype} where start{jax.tree_util.keystr(path)} holds {other.dtype}, "
                    "which would truncate it: give start the wider type, such as 0.0 for 0"
                )
        return result

    return jax.tree.map_with_path(cast, state, model)


def _widened(leaf: Array, after: jax.ShapeDtypeStruct) -> Array:
    return _as(leaf, leaf.dtype if leaf.dtype == after.dtype else jnp.promote_types(leaf.dtype, after.dtype))


def _as(leaf: Array, dtype: DTypeLike) -> Array:
    return leaf if jnp.issubdtype(dtype, jax.dtypes.prng_key) else jnp.asarray(leaf, dtype)
