"""Pass 2: drop what no output needs, and move out of each loop what the loop does not change."""

from varde_jax.backend.fused.graph import Block, Value


def simplify(block: Block) -> Block:
    """`block`, changed in place."""
    _prune(block)
    _hoist(block)
    return block


def _needed(block: Block, outputs: list[Value]) -> set[Value]:
    """The values on which `outputs` depend, within the block and outside it."""
    needed = set(outputs)
    for each in reversed(block.operations):
        if not needed.isdisjoint(each.outputs):
            if each.body is None:
                needed.update(each.inputs)
            else:
                places, inside = _needed_state(each.body, [value in needed for value in each.outputs])
                needed.update(inside, [each.inputs[0]], (each.inputs[1 + place] for place in places))
    return needed


def _needed_state(body: Block, wanted: list[bool]) -> tuple[list[int], set[Value]]:
    """The places in a loop's state that the wanted ones or its condition depend on, and what they need."""
    while True:
        places = [place for place, flag in enumerate(wanted) if flag]
        needed = _needed(body, [body.outputs[0], *(body.outputs[1 + place] for place in places)])
        before, wanted = (
            wanted,
            [flag or value in needed for flag, value in zip(wanted, body.inputs, strict=True)],
        )
        if wanted == before:
            return places, needed


def _prune(block: Block) -> None:
    needed, kept = set(block.outputs), []
    for each in reversed(block.operations):
        if needed.isdisjoint(each.outputs):
            continue
        if body := each.body:
            places, _ = _needed_state(body, [value in needed for value in each.outputs])
            each.outputs, body.inputs = (
                [values[i] for i in places] for values in (each.outputs, body.inputs)
            )
            each.inputs, body.outputs = (
                [values[0], *(values[1 + i] for i in places)] for values in (each.inputs, body.outputs)
            )
            _prune(body)
        needed.update(each.reads())
        kept.append(each)
    block.operations = kept[::-1]


def _hoist(block: Block) -> None:
    operations = []
    for each in block.operations:
        if body := each.body:
            _hoist(body)
        if body and not each.parameters["once"]:
            changing, inner, body.operations = set(body.inputs), body.operations, []
            for operation in inner:
                if changing.isdisjoint(operation.reads()):
                    operations.append(operation)
                else:
                    changing.update(operation.outputs)
                    body.operations.append(operation)
        operations.append(each)
    block.operations = operations
