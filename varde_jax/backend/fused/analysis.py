"""Pass 3: which values differ between runs, and how each is laid out in memory."""

from collections import defaultdict
from enum import Enum

from varde_jax.backend.fused.graph import Block, Operation, Value


class Layout(Enum):
    SHARED = "[entry]: one array for all runs"
    COLUMNS = "[entry][run]: an entry of all runs is one vector"
    RECORDS = "[run][entry]: a row of one run is contiguous"


def layouts(block: Block, own: list[Value]) -> dict[Value, Layout]:
    """The layout of every value, given the inputs of which each run has its `own`."""
    varying = set(own)
    while _spread(block, varying):
        pass
    records = _read_by_rows(block, varying)
    found = {value: Layout.RECORDS if value in records else Layout.COLUMNS for value in varying}
    return defaultdict(lambda: Layout.SHARED, found)


def diverges(loop: Operation, found: dict[Value, Layout]) -> bool:
    """Whether runs may differ in entering a loop, or in when they leave it."""
    assert loop.body is not None
    return any(found[each] != Layout.SHARED for each in (loop.inputs[0], loop.body.outputs[0]))


def _spread(block: Block, varying: set[Value]) -> bool:
    """Add to `varying` what depends on it, and say whether there was any."""
    before = len(varying)
    for each in block.operations:
        if body := each.body:
            diverges = each.inputs[0] in varying or body.outputs[0] in varying
            for state in zip(each.inputs[1:], body.outputs[1:], body.inputs, each.outputs, strict=True):
                if diverges or not varying.isdisjoint(state):
                    varying.update(state[2:])
            _spread(body, varying)
        elif not varying.isdisjoint(each.inputs):
            varying.update(each.outputs)
    return len(varying) > before


def _read_by_rows(block: Block, varying: set[Value]) -> set[Value]:
    """The tables of which each run reaches its own rows, in a deeper loop than any that goes through them whole."""
    tables: dict[Value, set[Value]] = {}  # the values that may share one piece of memory
    by_rows: dict[Value, int] = defaultdict(lambda: -1)
    whole: dict[Value, int] = defaultdict(lambda: -1)

    def join(*values: Value) -> None:
        table = set().union(*(tables.get(value, {value}) for value in values if value in varying))
        tables.update(dict.fromkeys(table, table))

    for each, depth in block.walk():
        touched = each.inputs + each.outputs
        if body := each.body:
            for state in zip(each.inputs[1:], body.inputs, body.outputs[1:], each.outputs, strict=True):
                join(*state)
            continue
        if each.name == "reshape":
            join(*touched)
            continue
        if each.name in ("take", "put"):
            table, puts = each.inputs[0], each.name == "put"
            join(table, *each.outputs[:puts])
            window = each.inputs[1].shape if puts else each.parameters["window"]
            if not varying.isdisjoint(each.inputs[1 + puts :]):
                touched = each.inputs[1:] + each.outputs[puts:]
                if window[-1] > 1:
                    by_rows[table] = max(by_rows[table], depth)
        for value in touched:
            whole[value] = max(whole[value], depth)
    return {
        value
        for value, table in tables.items()
        if max(by_rows[each] for each in table) > max(whole[each] for each in table)
    }
