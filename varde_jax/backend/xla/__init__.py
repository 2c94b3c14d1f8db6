"""`vmap` over one run, arranged so that XLA makes a fast loop of it.

`jax.vmap` puts the runs first, where a short axis of arms or actions ends up innermost and nothing vectorises. So
`interpreter` applies it an equation at a time with the runs last, and has its own `rules` for a few. The result is
that of `jax.vmap` up to rounding, which the tests check.

The other choices, and their reasons:

- A table that is written by rows keeps each run's rows together, and all runs' tables are addressed as one. One gather
  or scatter then moves a row, where `vmap` would build a pair of indices for each.
- On a CPU a search keeps its runs first and follows only the hints. It spends its time moving rows, and the extra
  kernels of the other rules would cost more than they save.
- Look-ups, choices and random words get kernels of their own (`layout`).
- A CPU plays chunks of 512 or 1,024 small runs, or 256 trees, on each core. They fit the cache, and still amortise the
  start of each kernel.
- XLA's `cpu-parallel-task-assigner` pass is off, since it splits kernels of a few microseconds between threads, which
  can halve the speed. XLA is also asked for 512-bit vectors, since it stops at 256 by default.

The domains' loops are shaped for it too. A schedule's phases are an outer loop, so their work costs nothing on the
steps between. A trial's descent only reads the tree and its backup only writes it, because XLA copies a table that one
loop both reads and writes.
"""

from jax import Array
from jax.extend.core import ClosedJaxpr

from varde_jax.backend.xla.interpreter import Batch
from varde_jax.backend.xla.layout import FIRST, Value


def batched(jaxpr: ClosedJaxpr, shared: list[Array], own: Array, platform: str) -> list[Array]:
    """A run's outputs for each row of its last input `own`, with the runs first."""
    outputs = Batch(jaxpr, len(own), platform == "cpu").call([*map(Value, shared), Value(own, FIRST)], jaxpr)
    return [each.at(FIRST, len(own)) for each in outputs]
