"""The index that makes a tree a graph: it finds the node of a state at a depth, whichever path led there.

Each depth has its own hash table, at most half full. A trial adds at most one node to each, so its entries
never compete for a place and one scatter writes them all.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from varde_jax.core.pytree import Pytree, static
from varde_jax.tree.environment import Environment
from varde_jax.tree.search.rows import EMPTY, Rows

BLOCK = 16
"""A table's width is a multiple of this."""

_MIXER = np.uint32(0x9E3779B1)


class Entry(NamedTuple):
    """A node's row, and its state's label."""

    node: Array
    label: Array


class Index(Pytree):
    """The nodes below the root. Level 0 holds the root's children.

    Attributes:
        entries: The levels' tables, end to end.
        width: The places of each.
        direct: Whether every state has a place of its own, so that nothing is hashed.
    """

    entries: Rows
    width: int = static()
    direct: bool = static()

    @classmethod
    def empty(cls, environment: Environment, widest: int) -> Self:
        """An index with room for `widest` nodes at each level."""
        width = min(2 * widest, environment.states or 2 * widest)
        blank = Entry(jnp.int32(EMPTY), jnp.zeros(environment.label_words or 1, jnp.int32))
        padded = -(-width // BLOCK) * BLOCK
        return cls(Rows.zeros(environment.horizon * padded, blank), padded, width == environment.states)

    def find(self, level: Array, label: Array) -> tuple[Array, Array]:
        """The place of `label` in a level's table, or the free one that it would take, and the node there."""

        def at(place: Array) -> Entry:
            return self.entries.read(level * self.width + place)

        def is_anothers(place: Array) -> Array:
            entry = at(place)
            return (entry.node != EMPTY) & (entry.label != label).any()

        place = label[0]
        if not self.direct:
            first = (place.astype(jnp.uint32) * _MIXER >> 1).astype(jnp.int32) % self.width
            place = lax.while_loop(is_anothers, lambda place: (place + 1) % self.width, first)
        return place, at(place).node

    def level(self, level: Array) -> Entry:
        """A level's whole table."""
        return self.entries.read(level * self.width + jnp.arange(self.width, dtype=jnp.int32))

    def add(self, places: Array, entries: Entry) -> Self:
        """The index with an entry at a place of each level. One that has no node is left out."""
        rows = jnp.arange(len(places), dtype=jnp.int32) * self.width + places
        rows = jnp.where(entries.node > EMPTY, rows, len(self.entries))
        return self.replace(entries=self.entries.write(rows, entries))
