"""What a user knows before a search: a value for each state, and weights for its actions."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from varde_jax.core import checks, returned
from varde_jax.core.pytree import Pytree, static
from varde_jax.tree.search.storage import Extras

Value = Callable[..., ArrayLike]
Prior = Callable[..., ArrayLike]


class Guide(Pytree):
    """The `value` and `prior` of `plan`. With `at_horizon` the episode goes on past it, so `value` is asked there."""

    value: Value | None = static(default=None)
    prior: Prior | None = static(default=None)
    at_horizon: bool = static(default=False)

    @classmethod
    def checked(cls, value: Value | None, prior: Prior | None, *, at_horizon: bool = False) -> "Guide":
        """The guide of a caller's arguments. A network that holds arrays has no hash, so each is wrapped."""
        for name, function, arguments in ("value", value, ["key", "state"]), ("prior", prior, ["state"]):
            if function is not None:
                checks.function(name, function, arguments)
        value, prior = (None if function is None else partial(function) for function in (value, prior))
        return cls(value, prior, at_horizon and value is not None)

    def extras(self, room: int) -> Extras:
        """What a tree must hold for this guide."""
        return Extras(self.value is not None, self.value is not None and self.prior is not None, room)

    def guess(self, key: Array, state: object) -> Array:
        """The value of a state for the player to move."""
        assert self.value is not None
        return _floats("value must return one number", self.value(key, state), ())

    def shares(self, state: object, legal: Array) -> tuple[Array, Array]:
        """The prior as shares of the legal actions, and whether it is no prior, in which case they are equal."""
        assert self.prior is not None
        rule = f"prior must return one weight for each of the {len(legal)} actions"
        weights = jnp.where(legal, _floats(rule, self.prior(state), legal.shape), 0)
        is_bad = ~((weights >= 0).all() & (weights.sum() > 0) & jnp.isfinite(weights.sum()))
        weights = jnp.where(is_bad, legal, weights)
        return weights / weights.sum(), is_bad


UNGUIDED = Guide()


def is_open(prior: Array, visits: Array) -> Array:
    """Marks the actions that a node's method may take. One with 1/k of the largest weight opens at the k-th visit."""
    return prior * visits >= prior.max()


def _floats(rule: str, result: object, shape: tuple[int, ...]) -> Array:
    if result is None or isinstance(result, tuple | dict):  # as a network with two heads returns
        raise ValueError(f"{rule}, got {type(result).__name__}")
    return returned.array(rule, result, shape).astype(float)
