"""Pass 4: a block as LLVM's text. This decides what is stored and when memory may be written in place."""

from collections import defaultdict
from collections.abc import Iterable

from varde_jax.backend.fused import rules
from varde_jax.backend.fused.analysis import Layout, diverges
from varde_jax.backend.fused.arrays import UNROLLED, Array, Stored, Unset, fill, in_registers, of_words
from varde_jax.backend.fused.graph import BOOL, Block, Operation, Value
from varde_jax.backend.fused.memory import FEW, SHORT, Buffer, Builder
from varde_jax.backend.fused.text import literal

_CHEAP = 2
"""The most instructions that are repeated for each reader of an entry, rather than store it."""

_VIEWS = ("slice", "reshape", "transpose", "broadcast_in_dim")

_DEEPEST = 100
"""The most operations that wait in one array. Reading it recurses through them."""


def _kept(array: Array) -> Array:
    """A small array is computed at once."""
    return in_registers(array) if array.size <= (1 if isinstance(array, Stored) else FEW) else array


class Scope:
    """One block being lowered.

    Attributes:
        arrays: The array of each value that is still needed.
        owned: The memory that nothing outside the block will read again.

    A buffer is written in place only if it is owned and nothing that is still needed reads it. In `y = x.at[i].set(0)`,
    y takes x's buffer if x dies there. If `z = 2 * x` is still waiting to be computed, z is stored first. If x itself
    is read later, it is copied. A loop's next state is written over its last by the same rule.
    """

    def __init__(
        self, b: Builder, block: Block, arrays: dict[Value, Array], owned: Iterable[Buffer] = ()
    ) -> None:
        self.b, self.block, self.arrays, self.owned = b, block, dict(arrays), set(owned)
        self._readers: dict[Value, list[Operation]] = defaultdict(list)
        self._dying: set[Value] = set()  # those that the operation at hand is the last to read
        for value in block.captured():
            if value not in self.arrays:
                assert value.constant is not None
                self.arrays[value] = of_words(
                    b, value.shape, [literal(x, value.dtype) for x in value.constant.flat]
                )

    def run(self) -> list[Array]:
        """Write the operations, and return the outputs."""
        reads = [each.reads() for each in self.block.operations]
        for operation, values in zip(self.block.operations, reads, strict=True):
            for value in values:
                self._readers[value].append(operation)
        last = {value: place for place, values in enumerate([*reads, self.block.outputs]) for value in values}
        self.arrays = {value: array for value, array in self.arrays.items() if value in last}
        for place, (operation, values) in enumerate(zip(self.block.operations, reads, strict=True)):
            self._dying = {value for value in values if last[value] == place}
            write = (
                self._loop if operation.body else self._put if operation.name == "put" else self._operation
            )
            outputs = write(operation)
            for value in self._dying:
                del self.arrays[value]
            for value, array in zip(operation.outputs, outputs, strict=True):
                if value in last:
                    self.arrays[value] = _kept(array)
            for value in operation.outputs:
                if value in last and self._is_due(operation, self.arrays[value]):
                    self.store(value)
        for value in self.block.outputs:
            if self.arrays[value].cost > _CHEAP and self._sharing(value) != [value]:
                self.store(value)
        return [self.arrays[value] for value in self.block.outputs]

    def store(self, value: Value) -> None:
        """Compute an array into memory, with those that share its work."""
        group = [each for each in self._sharing(value) if each.shape == value.shape]
        pairs = [(self._allocate(each), self.arrays[each]) for each in group]
        fill(pairs)
        self.arrays.update(
            {each: Stored(buffer, each.shape) for each, (buffer, _) in zip(group, pairs, strict=True)}
        )

    def settle(self, values: Iterable[Value]) -> None:
        """Store those arrays that are too dear to compute more than once."""
        for value in values:
            if self.arrays[value].cost > _CHEAP:
                self.store(value)

    def _is_due(self, operation: Operation, array: Array) -> bool:
        """A run's own rows are fetched at once, while their neighbours are at hand."""
        own = operation.name == "take" and any(
            self.b.layouts[x] != Layout.SHARED for x in operation.inputs[1:]
        )
        return len(array.work) > _DEEPEST or (
            own and bool(array.work) and not self._is_read_in_pieces(operation.outputs[0])
        )

    def _is_read_in_pieces(self, value: Value) -> bool:
        """Whether only small views of it are used, as when a record's fields are unpacked. The rest is never loaded."""
        return value.size <= FEW or (
            value not in self.block.outputs
            and all(
                each.name in _VIEWS and self._is_read_in_pieces(each.outputs[0])
                for each in self._readers[value]
            )
        )

    def _sharing(self, value: Value) -> list[Value]:
        """`value`, and the other waiting arrays that would repeat much of its work."""
        work = self.arrays[value].work
        return [
            each
            for each, array in self.arrays.items()
            if each is value
            or (array.work and sum(cost for key, cost in array.work.items() if key in work) > _CHEAP)
        ]

    def _allocate(self, value: Value) -> Buffer:
        self.owned.add(buffer := self.b.home_for(value))
        return buffer

    def _operation(self, operation: Operation) -> list[Array]:
        b, out = self.b, operation.outputs[0]
        for value in operation.inputs:
            array = self.arrays[value]
            if array.cost > _CHEAP and not (operation.name == "map" and value.size == out.size):
                # Only arithmetic reads its inputs at the same index, where their work is shared.
                again = value not in self._dying or self._sharing(value) != [value]
                unrolled = operation.name == "reduce" and array.cost * min(value.size, SHORT) > UNROLLED
                if again or unrolled or (out.size > value.size and operation.name != "concatenate"):
                    self.store(value)
        inputs = [self.arrays[value] for value in operation.inputs]
        if operation.name == "reshape" and isinstance(inputs[0], Stored):
            return [Stored(inputs[0].buffer, out.shape)]
        entry = rules.RULES[operation.name](b, out, *inputs, **operation.parameters)
        kind = Unset if operation.name == "unset" else Array
        whole = kind(b, out.shape, entry, inputs, {operation: rules.cost(operation)})
        if operation.name in ("broadcast_in_dim", "reshape"):
            whole.uniform = inputs[0].uniform if inputs[0].shape else inputs[0].at(())
        if len(operation.outputs) == 1:
            return [whole]
        return [
            Array(b, out.shape, lambda index, place=place: whole.at(index)[place], [whole])  # type: ignore[misc]
            for place in range(len(operation.outputs))
        ]

    def _writable(self, value: Value, result: Value, others: list[Value]) -> Stored:
        """Memory that holds `value` and may become `result`: its own, unless `others` or later operations read it."""
        array = self.arrays[value]
        if (
            isinstance(array, Stored)
            and array.buffer in self.owned
            and array.buffer.layout == self.b.layouts[result]
        ):
            readers = [
                each
                for each, other in self.arrays.items()
                if array.buffer in other.reads and (each not in self._dying or each in others)
            ]
            if not any(isinstance(self.arrays[each], Stored) for each in readers):
                for each in readers:
                    if not isinstance(self.arrays[each], Stored):
                        self.store(each)
                return array
        fill([(buffer := self._allocate(result), array)])
        return Stored(buffer, value.shape)

    def _put(self, operation: Operation) -> list[Array]:
        (value, *others), (result,) = operation.inputs, operation.outputs
        self.settle(
            each for each in operation.inputs if each not in self._dying or self._sharing(each) != [each]
        )
        table = self._writable(value, result, others)
        rules.put(self.b, result, table, *(self.arrays[each] for each in others), **operation.parameters)
        return [table]

    def _loop(self, operation: Operation) -> list[Array]:
        b, body, (enter, *firsts) = self.b, operation.body, operation.inputs
        assert body is not None
        captured = body.captured()
        self.settle([*captured, *firsts])
        # What the loop steps through is read from memory, since no instruction indexes registers.
        taken = {each.inputs[0] for each in body.operations if each.name == "take"}
        for value in captured:
            if value in taken and not isinstance(self.arrays[value], Stored) and 1 < value.size <= FEW:
                self.store(value)
        state = [
            self._writable(value, result, [*captured, *firsts[:place], *firsts[place + 1 :]])
            for place, (value, result) in enumerate(zip(firsts, operation.outputs, strict=True))
        ]
        # Where runs leave the loop at different times, it goes on under a mask until the last has.
        going, outer, top = self.arrays[enter].at(()), b.mask, b.top
        if masked := diverges(operation, b.layouts):
            going = b.op("and", going, outer or True)
            running = b.allocate(1, BOOL, Layout.COLUMNS)
            running.store(literal(0), [going])
        with b.loop(b.any(going)) as again:
            if masked:
                b.mask = running.load(literal(0))
            inputs = map(_kept, state)
            given = {value: self.arrays[value] for value in captured} | dict(
                zip(body.inputs, inputs, strict=True)
            )
            inner = Scope(b, body, given, (each.buffer for each in state))
            going = inner.run()[0].at(())
            inner._hand_over(state)
            if masked:
                going, b.mask = b.op("and", going, b.mask), outer
                running.store(literal(0), [going])
            again.append(literal(False, BOOL) if operation.parameters["once"] else b.any(going))
            b.poll()
        b.top = top
        return list(state)

    def _hand_over(self, state: list[Stored]) -> None:
        """Write a loop's next state over its last, without spoiling what is yet to be read."""
        pairs = [
            (slot.buffer, value)
            for slot, value in zip(state, self.block.outputs[1:], strict=True)
            if getattr(self.arrays[value], "buffer", None) is not slot.buffer
        ]
        for _, value in pairs:
            if not self.arrays[value].reads.isdisjoint(buffer for buffer, _ in pairs):
                self.store(value)
        for buffer, value in pairs:
            fill([(buffer, self.arrays[value])])
