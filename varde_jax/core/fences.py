"""Identities on one run that steer what XLA makes of a batch."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

T = TypeVar("T")

ON_ACCELERATOR = jax.make_user_context(False)
"""Whether what is being traced is a batch for XLA on a device other than a CPU."""

_STRIDE = 8


@custom_vmap
def materialise(value: Array) -> Array:
    """`value`, computed once for the batch by a kernel of its own.

    On CPU, XLA copies a cheap-looking computation, even a whole Threefry, into every kernel that uses it, and
    there it may no longer vectorise. XLA drops `lax.optimization_barrier` before it fuses, but it fuses
    nothing through a scatter, so this is a scatter that writes nothing.
    """
    return value


@materialise.def_vmap
def _materialise_batched(runs: int, batched: list[bool], value: Array) -> tuple[Array, bool]:
    return jnp.moveaxis(fence(jnp.moveaxis(value, 0, -1)), -1, 0), True


def fence(array: Array) -> Array:
    """What `materialise` does to a whole batch, in whatever layout it has."""

    def scatter_nothing(array: Array) -> Array:
        # Updates that differ stay a constant. Equal ones would be broadcast by a kernel at each step.
        updates = np.stack([np.ones(array.shape[1:], array.dtype), np.zeros(array.shape[1:], array.dtype)])
        return array.at[jnp.array([-1, -2], jnp.int32)].set(updates, mode="drop", wrap_negative_indices=False)

    return lax.platform_dependent(array, cpu=scatter_nothing, default=lambda array: array)


@custom_vmap
def any_run(flag: Array) -> Array:
    """Whether `flag` holds in any run of the batch. A loop on this condition masks none of its state."""
    return flag


@any_run.def_vmap
def _any_run_batched(runs: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return any_run(flags.any()), False


def steps(step: Callable[[Array, T], T], start: Any, stop: Any, state: T) -> T:
    """`lax.fori_loop`, for the long loop of a run.

    Where XLA cannot count a loop, a GPU waits for the host after every pass. So there the steps go in counted strides.
    """

    def loop(start: Any, stop: Any, state: T, offset: Any = 0) -> T:
        with jax.named_scope("steps"):
            return lax.fori_loop(start, stop, lambda i, x: step(i.astype(jnp.int32) + offset, x), state)

    if not ON_ACCELERATOR.value or (isinstance(start, int) and isinstance(stop, int)):
        return loop(start, stop, state)
    strides = jnp.maximum(stop - start, 0) // _STRIDE
    state = lax.fori_loop(0, strides, lambda i, x: loop(0, _STRIDE, x, jnp.int32(start + _STRIDE * i)), state)
    return loop(start + _STRIDE * strides, stop, state)
