"""Identities on one run that steer what XLA makes of a batch."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap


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
