"""A compiler from the jaxpr of one run to one kernel, which plays a run in each lane of a vector.

Read it in this order:

1. `graph` is the form of a program, and `primitives` has one entry for each primitive that is covered.
2. `passes` runs `flatten`, `simplify`, `increments`, `analysis` and `storage`, and can print the graph after each.
3. `lower` writes LLVM's text, by one of the `rules` for each operation, over `arrays` of words (`lanes`).
4. `kernel` wraps that in a function, `machine` compiles it, and `call` makes it a JAX primitive.
5. For a GPU, `threads` and `cuda` take the places of `kernel` and `machine`.

Why each pass is there:

- `flatten` leaves one kind of loop and only simple primitives, so few rules are needed, and every target computes the
  same bits.
- Without `simplify`, a run would rebuild its constants at every step, and compute `arms.mean` at each mention.
- After `increments`, a pull divides for one arm's mean, and not for all.
- `analysis` lays a table that is scanned whole out as [entry][run], so that an argmax is a tournament of vectors. One
  that is read by rows is [run][entry].
- `storage` chooses all that is stored or copied, and `lower` nothing, so the printed plan shows it all.
- On a CPU, `kernel` plays two vectors, so that one is worked on while the other waits for a result. A loop that differs
  between runs goes on under a mask. On a GPU, a bandit's tables are in shared memory, and those of trees and large MDPs
  in the card's.

A kernel is safe. Every index is clamped or its write dropped, division and shifts have XLA's meaning for all operands,
and large arrays live in memory that the caller gives. It is repeatable too. There is no fast-math, a multiply-add is
fused only where written, the order of a sum depends on its length alone, and subnormal numbers count as zero. An
unknown primitive or parameter is refused, and XLA plays.

To cover a primitive, write it as a JAX function whose keyword-only arguments are the parameters that are covered. Give
it an entry in `primitives`, and add it to a test in `tests/backend`, which compares with XLA and checks the graph after
each pass. With `VARDE_PRINT_PASSES=1` the graph is printed. In `v1:int32[]:columns@v0`, a value has its type, its
layout if it differs between runs, and after `@` its home in memory.
"""
