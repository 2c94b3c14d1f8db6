"""One rule for each operation that is not a loop. It gives the function from an index of the output to its word.

A rule takes the builder, the output and the input arrays. Where there are several outputs, its function gives a list.
"""

import math
from collections.abc import Callable
from typing import Any

from varde_jax.backend.fused.analysis import Layout
from varde_jax.backend.fused.arrays import Array, Index, Stored, index_of, indices, place_of, written_out
from varde_jax.backend.fused.graph import Block, Operation, Shape, Value
from varde_jax.backend.fused.lanes import C_LIBRARY
from varde_jax.backend.fused.memory import SHORT, Builder
from varde_jax.backend.fused.text import Word, literal

Entry = Callable[[Index], Any]

_BLOCKS = (1024, 16)
"""A long reduction goes through blocks of these sizes. The order of a sum thus depends on its length alone."""


def mapped(b: Builder, out: Value, *arrays: Array, function: str | Block) -> Entry:
    """An instruction or a block of them, entry by entry. An input may be a scalar, or have axes of one entry."""

    def entry(index: Index) -> Any:
        words = []
        for array in arrays:
            words.append(
                array.at([i if n > 1 else literal(0) for i, n in zip(index, array.shape, strict=False)])
            )
        if isinstance(function, str):
            return b.apply(function, out.dtype, *words)
        words = _compute(b, function, words)
        return words if len(words) > 1 else words[0]

    return entry


def _compute(b: Builder, block: Block, inputs: list[Word]) -> list[Word]:
    """The outputs of a block of arithmetic on scalars."""
    words = dict(zip(block.inputs, inputs, strict=True))

    def read(value: Value) -> Word:
        return words[value] if value.constant is None else literal(value.constant, value.dtype)

    for each in block.operations:
        function, given = each.parameters["function"], [read(value) for value in each.inputs]
        made = (
            [b.apply(function, each.outputs[0].dtype, *given)]
            if isinstance(function, str)
            else _compute(b, function, given)
        )
        words.update(zip(each.outputs, made, strict=True))
    return [read(value) for value in block.outputs]


def iota(b: Builder, out: Value, *, dimension: int, shape: Shape, dtype: Any) -> Entry:
    return lambda index: b.convert(index[dimension], out.dtype)


def unset(b: Builder, out: Value) -> Entry:
    return lambda index: literal(0, out.dtype)


def broadcast(b: Builder, out: Value, x: Array, *, broadcast_dimensions: Any, shape: Shape) -> Entry:
    pairs = list(zip(broadcast_dimensions, x.shape, strict=True))
    return lambda index: x.at([index[axis] if size > 1 else literal(0) for axis, size in pairs])


def reshape(b: Builder, out: Value, x: Array) -> Entry:
    def entry(index: Index) -> Word:
        # Axis by axis where the shapes agree, so that what is known of an index stays known.
        found: list[Word] = []
        new = old = 0
        for end in range(1, len(x.shape) + 1):
            for stop in range(new, len(index) + 1):
                if math.prod(out.shape[new:stop]) == math.prod(x.shape[old:end]):
                    found += index_of(b, place_of(b, index[new:stop], out.shape[new:stop]), x.shape[old:end])
                    new, old = stop, end
                    break
        return x.at(found)

    return entry


def transpose(b: Builder, out: Value, x: Array, *, permutation: Any) -> Entry:
    return lambda index: x.at([index[list(permutation).index(axis)] for axis in range(len(index))])


def reverse(b: Builder, out: Value, x: Array, *, dimensions: Any) -> Entry:
    return lambda index: x.at(
        [b.op("sub", x.shape[a] - 1, i) if a in dimensions else i for a, i in enumerate(index)]
    )


def sliced(
    b: Builder, out: Value, x: Array, *, start_indices: Any, limit_indices: Any, strides: Any
) -> Entry:
    steps = list(zip(start_indices, strides or [1] * len(x.shape), strict=True))
    return lambda index: x.at(
        [b.op("add", b.op("mul", i, k), at) for i, (at, k) in zip(index, steps, strict=True)]
    )


def concatenate(b: Builder, out: Value, *parts: Array, dimension: int) -> Entry:
    def entry(index: Index) -> Word | None:
        along, start, found = index[dimension], 0, None
        for part in parts:
            size = part.shape[dimension]
            if size and (along.known is None or start <= along.known < start + size):
                inside = b.op("clamp", 0, b.op("sub", along, start), size - 1) if size > 1 else literal(0)
                word = part.at((*index[:dimension], inside, *index[dimension + 1 :]))
                found = word if found is None else b.select(b.op("ge", along, start), word, found)
            start += size
        return found

    return entry


def _moved(b: Builder, index: Index, axes: Any, starts: list[Word]) -> Index:
    offsets = dict(zip(axes, starts, strict=True))
    return tuple(b.op("add", offsets.get(axis, 0), along) for axis, along in enumerate(index))


def take(b: Builder, out: Value, x: Array, *starts: Array, axes: Any, window: Shape) -> Entry:
    """The windows of `x` that begin at `starts` along `axes`. They are in range. The output is [*starts, *window]."""
    batch = len(out.shape) - len(window)
    return lambda index: x.at(_moved(b, index[batch:], axes, [each.at(index[:batch]) for each in starts]))


def put(
    b: Builder, out: Value, x: Stored, updates: Array, *starts: Array, axes: Any, function: Any, inside: bool
) -> None:
    """Write windows into `x` in order, or combine them with it. One that is not wholly `inside` is dropped."""
    batch, window = updates.shape[: -len(x.shape) or None], updates.shape[-len(x.shape) :] if x.shape else ()
    # The last axis is written at once, if it is short.
    row = window[-1:] if window and window[-1] <= SHORT and window[-1] * updates.cost <= 8 * SHORT else ()
    cost = math.prod(row) * (updates.cost + 1) + x.buffer.cost * 8
    for index in indices(b, updates.shape[: len(updates.shape) - len(row)] if updates.size else (0,), cost):
        wanted = places = [each.at(index[: len(batch)]) for each in starts]
        keep = None
        if not inside:
            places = [
                b.op("clamp", 0, at, x.shape[axis] - window[axis])
                for axis, at in zip(axes, wanted, strict=True)
            ]
            for at, place in zip(wanted, places, strict=True):
                keep = b.op("and", keep or True, b.op("eq", at, place))
        targets = [_moved(b, index[len(batch) :] + rest, axes, places) for rest in written_out(row)]
        words = [updates.at(index + rest) for rest in written_out(row)]
        if function:
            words = [b.op(function, x.at(target), word) for target, word in zip(targets, words, strict=True)]
        x.buffer.store(place_of(b, targets[0], x.shape), words, keep)


def reduce(b: Builder, out: Value, *arrays: Array, jaxpr: Block, dimensions: Any) -> Entry:
    """Neighbours are combined in pairs, so that no step waits for all those before it."""
    xs, identities, axes = arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :], sorted(dimensions)
    shape, zero = tuple(xs[0].shape[axis] for axis in axes), literal(0)

    def words(index: Index, place: Word) -> list[Word]:
        outer, inner = iter(index), iter(index_of(b, place, shape))
        whole = [next(inner if axis in axes else outer) for axis in range(len(xs[0].shape))]
        return [x.at(whole) for x in xs]

    def fold(index: Index, start: Word, count: int) -> list[Word]:
        if count <= SHORT:
            items = [words(index, b.op("add", start, i)) for i in range(count)]
            while len(items) > 1:
                pairs = zip(items[::2], items[1::2], strict=False)
                items = [_compute(b, jaxpr, left + right) for left, right in pairs] + items[
                    len(items) // 2 * 2 :
                ]
            return items[0]
        size = next(each for each in _BLOCKS if each < count)
        layout = Layout.COLUMNS if any(each.varies for each in index) else b.layouts[out]
        totals = [b.allocate(1, each.dtype, layout) for each in jaxpr.outputs]
        for total, identity in zip(totals, identities, strict=True):
            total.store(zero, [identity.at(())])
        with b.count(count // size) as block:
            part = fold(index, b.op("add", start, b.op("mul", block, size)), size)
            both = _compute(b, jaxpr, [total.load(zero) for total in totals] + part)
            for total, first, later in zip(totals, part, both, strict=True):
                total.store(zero, [b.select(b.op("eq", block, 0), first, later)])
        found, left = [total.load(zero) for total in totals], count % size
        return (
            _compute(b, jaxpr, found + fold(index, b.op("add", start, count - left), left)) if left else found
        )

    def entry(index: Index) -> Any:
        found = [each.at(()) for each in identities]
        if math.prod(shape):
            found = _compute(b, jaxpr, found + fold(index, zero, math.prod(shape)))
        return found if len(found) > 1 else found[0]

    return entry


RULES: dict[str, Callable[..., Any]] = {
    "map": mapped,
    "iota": iota,
    "unset": unset,
    "broadcast_in_dim": broadcast,
    "reshape": reshape,
    "transpose": transpose,
    "rev": reverse,
    "slice": sliced,
    "concatenate": concatenate,
    "take": take,
    "put": put,
    "reduce": reduce,
}


def cost(operation: Operation) -> int:
    """About how many instructions an entry of the output takes, apart from reading the inputs."""
    if operation.name == "map":
        function = operation.parameters["function"]
        if isinstance(function, Block):
            return sum(map(cost, function.operations))
        return 30 if function in C_LIBRARY else 4 if function in ("div", "rem", "sqrt") else 1
    if operation.name == "reduce":
        count = operation.inputs[0].size // max(operation.outputs[0].size, 1)
        return count * (1 + sum(map(cost, operation.parameters["jaxpr"].operations)))
    return {"take": 1, "concatenate": len(operation.inputs) // 2}.get(operation.name, 0)
