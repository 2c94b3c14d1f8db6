"""Table look-ups and control flow for one run that stay cheap when the run is batched."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from varde_jax.core.fences import fence
from varde_jax.core.random import Stream
from varde_jax.core.tracing import equations

T = TypeVar("T")

_AT_ONCE = 2**26
"""The most entries of one array in the heavy work that a GPU does at once."""


@custom_vmap
def materialise(value: Array) -> Array:
    """`value`, computed once for the batch. This is `fences.materialise` for arrays with the runs first."""
    return value


@materialise.def_vmap
def _materialise_batched(runs: int, batched: list[bool], value: Array) -> tuple[Array, bool]:
    return fence(value), True


@custom_vmap
def materialise_stream(stream: Stream) -> Stream:
    """`stream`, with both words from one pass of the generator."""
    return stream


@materialise_stream.def_vmap
def _materialise_stream_batched(runs: int, batched: Any, stream: Stream) -> tuple[Stream, Any]:
    # A kernel has one output, so the words travel as a complex number. No arithmetic touches their bits as floats.
    words = (jnp.broadcast_to(word, runs) for word in (stream.high, stream.low))
    both = fence(lax.complex(*(lax.bitcast_convert_type(word, jnp.float32) for word in words)))
    own = jax.tree.map(lambda _: True, stream)
    return Stream(*(lax.bitcast_convert_type(word, jnp.uint32) for word in (both.real, both.imag))), own


def entry(table: Array, index: Array) -> Array:
    """`table[index]`, for an index that is not negative. One past the end gives an arbitrary entry."""
    return materialise(fused_entry(table, index))  # a kernel that also looks things up does not vectorise


@custom_vmap
def fused_entry(table: Array, index: Array) -> Array:
    """`entry`, looked up inside the kernel that uses it."""
    return _get(table, index)


@fused_entry.def_vmap
def _entry_batched(runs: int, batched: list[bool], table: Array, index: Array) -> tuple[Array, bool]:
    if not batched[0]:
        return _get(table, index), True
    index = index if batched[1] else jnp.broadcast_to(index, (runs, *index.shape))
    # Fused into its readers, a look-up would make a GPU copy the table before the next write.
    return lax.optimization_barrier(_get(table.reshape(-1, *table.shape[2:]), _flat(index, table))), True


@custom_vmap
def put(table: Array, index: Array, value: Array) -> Array:
    """`table.at[index].set(value)`, for an index that is not negative. One past the end changes nothing."""
    return _set(table, index, value)


@put.def_vmap
def _put_batched(runs: int, batched: list[bool], *arguments: Array) -> tuple[Array, bool]:
    table, index, value = (
        x if own else jnp.broadcast_to(x, (runs, *x.shape)) for x, own in zip(arguments, batched, strict=True)
    )
    flat = table.reshape(-1, *table.shape[2:])
    index = jnp.where(index < table.shape[1], _flat(index, table), len(flat))
    return _set(flat, index, value).reshape(table.shape), True


def _flat(index: Array, table: Array) -> Array:
    """One index into all runs' tables end to end. Plain `vmap` builds an array of (run, index) pairs."""
    return index + table.shape[1] * lax.broadcasted_iota(index.dtype, index.shape, 0)


def _get(table: Array, index: Array) -> Array:
    return jnp.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _set(table: Array, index: Array, value: Array) -> Array:
    return jnp.asarray(table).at[index].set(value, mode="drop", wrap_negative_indices=False)


def separately(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, for heavy work with branches and loops of its own, such as planning.

    Under `jax.vmap` a CPU takes the runs one after another. Each then pays for its own branch and its own
    number of rounds, one run's matrices stay in the cache, and no rounding depends on the size of the batch.
    Other devices take as many at once as keeps the memory in bounds.
    `function` must take all arrays through its arguments.
    """
    # One trace serves the single run and both ways of batching it.
    traced = jax.jit(function)
    single = custom_vmap(lambda *arguments: traced(*arguments))

    @single.def_vmap
    def batch(runs: int, batched: list[Any], *arguments: Any) -> tuple[T, Any]:
        def one(index: Array) -> T:
            return traced(*jax.tree.map(lambda x, own: x[index] if own else x, arguments, tuple(batched)))

        def in_turn() -> T:
            return lax.map(one, jnp.arange(runs))

        def at_once() -> T:
            jaxpr = jax.make_jaxpr(one)(0)
            largest = max(getattr(out.aval, "size", 1) for eqn in equations(jaxpr) for out in eqn.outvars)
            most = 1 << max(_AT_ONCE // largest, 1).bit_length() - 1
            return (
                jax.vmap(one)(jnp.arange(runs))
                if runs <= most
                else lax.map(one, jnp.arange(runs), batch_size=most)
            )

        result = lax.platform_dependent(cpu=in_turn, default=at_once)
        return result, jax.tree.map(lambda _: True, result)

    return single(*arguments)
