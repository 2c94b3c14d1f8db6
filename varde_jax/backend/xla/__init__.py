"""`vmap` over one run, arranged so that XLA makes a fast loop of it.

`jax.vmap` puts the runs first, where a short axis of arms or actions ends up innermost and nothing vectorises. So
`interpreter` applies it an equation at a time with the runs last, and has its own `rules` for a few. The result is
that of `jax.vmap` up to rounding, which the tests check.
"""

from typing import Any

import jax
from jax import Array

from varde_jax.backend.xla.interpreter import Batch
from varde_jax.core.hints import ON_ACCELERATOR
from varde_jax.core.tracing import Jitted


def batched(
    function: Jitted, arguments: tuple[Any, ...], own: Array, static: dict[str, Any], platform: str
) -> Any:
    """See `backend.batched`."""
    with ON_ACCELERATOR(platform != "cpu"):
        run = function.trace(*arguments, jax.ShapeDtypeStruct(own.shape[1:], own.dtype), **static)
    outputs = Batch(run.jaxpr, len(own), platform == "cpu").play(jax.tree.leaves(arguments), own)
    return jax.tree.unflatten(jax.tree.structure(run.out_info), outputs)
