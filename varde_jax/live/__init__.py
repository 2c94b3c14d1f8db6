"""Asking what to sample next, and telling what came of it.

An experiment keeps a `Record` of what has happened, and a `Learner` that holds the method. A stop is judged on the
host, in float64 (`verdict`): within the blocks of time (`timeline`, `drift`), against the unread columns (`columns`)
and against the tails (`tails`). Blocks are fitted by a sparse solver (`blocks`) and not by the linear belief, since a
file can have 10⁵ of them.
"""
