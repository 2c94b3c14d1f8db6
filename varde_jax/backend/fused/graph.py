"""The compiler's own form of a program: operations on arrays, in nested blocks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Shape = tuple[int, ...]

BOOL, INT32 = np.dtype(bool), np.dtype(np.int32)


@dataclass(eq=False)
class Value:
    """One run's array. It is a constant, an input of a block or an output of an operation."""

    shape: Shape
    dtype: np.dtype
    constant: np.ndarray | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def like(self) -> "Value":
        """A new value of this shape and type."""
        return Value(self.shape, self.dtype)


@dataclass(eq=False)
class Block:
    """Operations in order. They may also read the values of the blocks around them."""

    inputs: list[Value]
    operations: list["Operation"]
    outputs: list[Value]

    def captured(self) -> list[Value]:
        """The values that it reads from outside, constants included."""
        made = {*self.inputs, *(value for each in self.operations for value in each.outputs)}
        read = [value for each in self.operations for value in each.reads()] + self.outputs
        return [value for value in dict.fromkeys(read) if value not in made]

    def walk(self, depth: int = 0) -> Iterator[tuple["Operation", int]]:
        """Every operation, those of loops too, with the number of loops that repeat it."""
        for each in self.operations:
            yield each, depth
            if each.body:
                yield from each.body.walk(depth + (not each.parameters["once"]))


@dataclass(eq=False)
class Operation:
    """A loop, or one of `rules.RULES`.

    A loop's inputs are whether to enter it and its state. Its `body` maps a state to whether to go on and the next
    state, and its outputs are the last state. A branch is a loop that is entered at most `once`.
    """

    name: str
    inputs: list[Value]
    outputs: list[Value]
    parameters: dict[str, Any] = field(default_factory=dict)
    body: Block | None = None

    def reads(self) -> list[Value]:
        """Its inputs, and what its body captures."""
        return self.inputs + (self.body.captured() if self.body else [])


def constant(value: Any, dtype: Any = None) -> Value:
    """A value that is known now."""
    array = np.asarray(value, dtype)
    return Value(array.shape, array.dtype, array)
