"""The definition of a batch: `vmap` over one run."""

from typing import Any

import jax
from jax import Array

from varde_jax.core.fences import ON_ACCELERATOR
from varde_jax.core.tracing import Jitted


def batched(
    function: Jitted, arguments: tuple[Any, ...], own: Array, static: dict[str, Any], platform: str
) -> Any:
    """See `backend.batched`."""
    with ON_ACCELERATOR(platform != "cpu"):
        return jax.vmap(lambda row: function.plain(*arguments, row, **static))(own)
