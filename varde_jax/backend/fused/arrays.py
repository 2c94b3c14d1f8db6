"""An array is a function from an index to a word, so views and arithmetic fuse until something must be stored."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from varde_jax.backend.fused.graph import Shape
from varde_jax.backend.fused.memory import SHORT, Buffer, Builder
from varde_jax.backend.fused.text import Word, literal

Index = tuple[Word, ...]

UNROLLED = 200
"""About the most instructions that a loop over an array is written out for."""


class Array:
    """Entries that are computed where they are read.

    Attributes:
        work: The operations that reading an entry would do, each with its instructions.
        reads: The memory that they would read. It must not change before they do.
        uniform: The word of every entry, if they are known to be equal.
    """

    uniform: Word | None = None

    def __init__(
        self,
        b: Builder,
        shape: Shape,
        entry: Callable[[Index], Any],
        sources: Iterable["Array"] = (),
        work: Any = (),
    ) -> None:
        self.b, self.shape, self._entry = b, shape, entry
        self.work: dict[Any, int] = dict(work)
        self.reads: set[Buffer] = set()
        for source in sources:
            self.work |= source.work
            self.reads |= source.reads

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def cost(self) -> int:
        return sum(self.work.values())

    def at(self, index: Iterable[Word]) -> Any:
        """The entry at an index, which is in range."""
        index = tuple(index)
        if (key := (self, index)) not in self.b.known:
            self.b.known[key] = self._entry(index)
        return self.b.known[key]


class Unset(Array):
    """An array whose entries will all be written before they are read."""


class Stored(Array):
    """An array in memory."""

    def __init__(self, buffer: Buffer, shape: Shape) -> None:
        super().__init__(buffer.b, shape, self.at)
        self.buffer, self.reads = buffer, {buffer}

    def at(self, index: Iterable[Word]) -> Word:
        *row, column = tuple(index) or (literal(0),)
        length = self.shape[-1] if self.shape else 1
        return self.buffer.load(place_of(self.b, (*row, literal(0)), self.shape or (1,)), column, length)


def in_registers(array: Array) -> Array:
    """`array`, computed now."""
    return of_words(array.b, array.shape, [array.at(index) for index in written_out(array.shape)])


def of_words(b: Builder, shape: Shape, words: list[Word]) -> Array:
    """An array of entries that are computed already."""
    return Array(b, shape, lambda index: b.choose(place_of(b, index, shape), words))


def fill(pairs: list[tuple[Buffer, Array]]) -> None:
    """Write arrays of one shape into buffers, in one loop, so that they share their work."""
    (buffer, first), b = pairs[0], pairs[0][1].b
    if isinstance(first, Unset):
        return
    if len(pairs) == 1 and first.uniform and not first.uniform.varies and buffer.clears_at_once:
        buffer.clear(first.uniform)
        return
    cost = sum({key: cost for _, array in pairs for key, cost in array.work.items()}.values())
    for index in indices(b, first.shape, cost + sum(buffer.cost for buffer, _ in pairs)):
        for buffer, word in [(buffer, array.at(index)) for buffer, array in pairs]:
            buffer.store(place_of(b, index, first.shape), [word])


def indices(b: Builder, shape: Shape, cost: int) -> Iterator[Index]:
    """Write a loop over a shape, whose body has about `cost` instructions. Its last axes are written out if short."""
    size = math.prod(shape)
    if size <= 1 or (size <= SHORT and size * cost <= UNROLLED):
        yield from written_out(shape)
    elif shape[0] == 1:
        yield from ((literal(0), *rest) for rest in indices(b, shape[1:], cost))
    else:
        with b.count(shape[0]) as first:
            yield from ((first, *rest) for rest in indices(b, shape[1:], cost))


def written_out(shape: Shape) -> Iterator[Index]:
    """Every index, as constants."""
    return (tuple(map(literal, index)) for index in np.ndindex(shape))


def place_of(b: Builder, index: Index, shape: Shape) -> Word:
    """An index's place among all entries."""
    place = literal(0)
    for along, size in zip(index, shape, strict=True):
        place = b.op("add", b.op("mul", place, size), along)
    return place


def index_of(b: Builder, place: Word, shape: Shape) -> Index:
    """The index of a place among all entries."""
    index = []
    for axis, size in enumerate(shape):
        along = b.op("div", place, stride) if (stride := math.prod(shape[axis + 1 :])) > 1 else place
        index.append(
            literal(0) if size == 1 else b.op("rem", along, size) if math.prod(shape[:axis]) > 1 else along
        )
    return tuple(index)
