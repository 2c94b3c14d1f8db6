"""A compiler from the jaxpr of one run to one kernel, which plays a run in each lane of a vector.

Read it in this order:

1. `flatten` turns the jaxpr into a `graph` of a few kinds of operation, with the help of `rewrites`, `algebra` and
   `elementary`. `backend.jaxprs` holds all that depends on JAX's version.
2. `simplify` drops what is dead and moves out of each loop what it does not change.
3. `analysis` finds what differs between runs, and lays out the tables.
4. `lower` writes LLVM's text, by one of the `rules` for each operation, over `arrays` of words (`lanes`).
5. `kernel` wraps that in a function, `machine` compiles it, and `call` makes it a JAX primitive.
6. For a GPU, `threads` and `cuda` take the places of `kernel` and `machine`.
"""
