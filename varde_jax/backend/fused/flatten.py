"""Pass 1: a jaxpr as a graph. Calls are inlined, all control flow is loops, and compound primitives are rewritten."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn, Literal

from varde_jax.backend import jaxprs
from varde_jax.backend.fused.algebra import ALGEBRA
from varde_jax.backend.fused.elementary import ELEMENTARY
from varde_jax.backend.fused.graph import BOOL, INT32, Block, Operation, Value, constant
from varde_jax.backend.fused.lanes import INSTRUCTIONS
from varde_jax.backend.fused.rewrites import REWRITES
from varde_jax.backend.fused.rules import RULES
from varde_jax.backend.jaxprs import Unsupported

MOST_ELEMENTS = 2**30
"""An array is indexed with 32 bits."""

Operations = list[Operation]


def flatten(jaxpr: Any) -> Block:
    """The graph of a jaxpr. Its inputs are the jaxpr's own, after those of its constants that it does not hold.

    Raises:
        Unsupported: For a primitive, a parameter or a type that is not covered.
    """
    bare, constants = jaxprs.parts(jaxpr)
    inputs = [_value(each.aval) for each in [*bare.constvars[len(constants) :], *bare.invars]]
    operations: Operations = []
    return Block(inputs, operations, _call(operations, *inputs, jaxpr=jaxpr))


def _call(into: Operations, *inputs: Value, jaxpr: Any) -> list[Value]:
    """Append a jaxpr's operations, and return its outputs."""
    jaxpr, constants = jaxprs.parts(jaxpr)
    given = [*(constant(jaxprs.array_of(each)) for each in constants), *inputs]
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

    def read(atom: Any) -> Value:
        if isinstance(atom, Literal):
            return constant(jaxprs.array_of(atom.val), jaxprs.dtype_of(atom.aval))
        return values[atom]

    for eqn in jaxpr.eqns:
        try:
            values.update(
                zip(eqn.outvars, _equation(into, eqn, [read(each) for each in eqn.invars]), strict=True)
            )
        except Exception as error:  # of any kind, since another version of JAX may break a rewrite in any way
            raise Unsupported.at(eqn.primitive.name, jaxprs.line_of(eqn), error) from error
    return [read(each) for each in jaxpr.outvars]


def _equation(into: Operations, eqn: JaxprEqn, inputs: list[Value]) -> list[Value]:
    name, parameters = jaxprs.spelt(eqn)
    if name == "reduce":
        parameters["jaxpr"] = flatten(parameters["jaxpr"])
        if any(each.name != "map" for each in parameters["jaxpr"].operations):
            raise Unsupported("a function that is more than arithmetic")
    tables = _CONTROL, INSTRUCTIONS, RULES, ELEMENTARY, REWRITES, ALGEBRA
    table = next((each for each in tables if name in each), None)
    if table is None:
        raise Unsupported("")
    if odd := parameters.keys() ^ (() if table is INSTRUCTIONS else _keywords(table[name])):  # type: ignore[index]
        raise Unsupported(f"this use of {', '.join(sorted(odd))}")
    made = _CONTROL[name](into, *inputs, **parameters) if table is _CONTROL else []
    outputs = [_value(each.aval) for each in eqn.outvars]
    if table is INSTRUCTIONS or table is RULES:
        into.append(
            Operation(name, inputs, outputs, parameters)
            if table is RULES
            else Operation("map", inputs, outputs, {"function": name})
        )
        made = outputs
    elif table is ELEMENTARY:
        scalars = tuple(((), each.dtype) for each in inputs)
        function = _elementary(ELEMENTARY[name], scalars, tuple(parameters.items()))
        into.append(Operation("map", inputs, outputs, {"function": function}))
        made = [Value(out.shape, each.dtype) for out, each in zip(outputs, function.outputs, strict=True)]
    elif table is not _CONTROL:
        types = tuple((each.shape, each.dtype) for each in inputs)
        settings = tuple((key, tuple(x) if isinstance(x, list) else x) for key, x in parameters.items())
        rewritten = _traced(table[name], types, settings, jax.threefry_partitionable.value)  # type: ignore[index]
        made = _call(into, *inputs, jaxpr=rewritten)
    if [(each.shape, each.dtype) for each in made] != [(each.shape, each.dtype) for each in outputs]:
        raise Unsupported("outputs of these types")
    return outputs if table is ELEMENTARY else made


def _value(aval: Any) -> Value:
    value = Value(tuple(map(int, getattr(aval, "shape", ()))), jaxprs.dtype_of(aval))
    if value.size > MOST_ELEMENTS:
        raise Unsupported(f"an array of more than {MOST_ELEMENTS:,} entries")
    return value


@functools.cache
def _keywords(function: Callable[..., Any]) -> set[str]:
    parameters = inspect.signature(function).parameters.values()
    return {each.name for each in parameters if each.kind == each.KEYWORD_ONLY}


@functools.lru_cache(maxsize=1024)
def _traced(function: Callable[..., Any], types: Any, parameters: Any, partitionable: bool = True) -> Any:
    """A rewrite's jaxpr. JAX's random bits depend on the setting `partitionable`."""
    with jax.enable_x64(True), jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        shapes = [jax.ShapeDtypeStruct(*each) for each in types]
        return jax.make_jaxpr(functools.partial(function, **dict(parameters)))(*shapes)


@functools.lru_cache(maxsize=1024)
def _elementary(function: Callable[..., Any], types: Any, parameters: Any) -> Block:
    return flatten(_traced(function, types, parameters))


def _scalar(into: Operations, function: str, dtype: np.dtype, *inputs: Value | int) -> Value:
    values = [each if isinstance(each, Value) else constant(each, INT32) for each in inputs]
    into.append(Operation("map", values, [result := Value((), dtype)], {"function": function}))
    return result


def _reshaped(into: Operations, value: Value, shape: tuple[int, ...]) -> Value:
    into.append(Operation("reshape", [value], [result := Value(shape, value.dtype)]))
    return result


def _unset(into: Operations, shape: tuple[int, ...], dtype: np.dtype) -> Value:
    into.append(Operation("unset", [], [result := Value(shape, dtype)]))
    return result


def _loop(
    into: Operations, enter: Value, state: list[Value], step: Callable[..., list[Value]], once: bool = False
) -> list[Value]:
    """`step(operations, *state)` writes the body, and returns whether to go on and the next state."""
    body = Block([each.like() for each in state], [], [])
    body.outputs = step(body.operations, *body.inputs)
    into.append(Operation("loop", [enter, *state], [each.like() for each in state], {"once": once}, body))
    return into[-1].outputs


def _while(
    into: Operations, *inputs: Value, cond_jaxpr: Any, body_jaxpr: Any, cond_nconsts: int, body_nconsts: int
) -> list[Value]:
    for_test, for_body = inputs[:cond_nconsts], inputs[cond_nconsts:][:body_nconsts]
    first = list(inputs[cond_nconsts + body_nconsts :])

    def step(body: Operations, *state: Value) -> list[Value]:
        after = _call(body, *for_body, *state, jaxpr=body_jaxpr)
        return [*_call(body, *for_test, *after, jaxpr=cond_jaxpr), *after]

    return _loop(into, _call(into, *for_test, *first, jaxpr=cond_jaxpr)[0], first, step)


def _scan(
    into: Operations, *inputs: Value, jaxpr: Any, length: int, reverse: bool, num_consts: int, num_carry: int
) -> list[Value]:
    constants, first, xs = (
        inputs[:num_consts],
        inputs[num_consts:][:num_carry],
        inputs[num_consts + num_carry :],
    )
    ys = [_value(each.aval) for each in jaxprs.parts(jaxpr)[0].outvars[num_carry:]]
    stacks = [_unset(into, (length, *y.shape), y.dtype) for y in ys]

    def step(body: Operations, count: Value, *state: Value) -> list[Value]:
        place = _scalar(body, "sub", INT32, length - 1, count) if reverse else count
        rows = [Value((1, *x.shape[1:]), x.dtype) for x in xs]
        body += [
            Operation("take", [x, place], [row], {"axes": (0,), "window": row.shape})
            for x, row in zip(xs, rows, strict=True)
        ]
        rows = [_reshaped(body, row, row.shape[1:]) for row in rows]
        outputs = _call(body, *constants, *state[:num_carry], *rows, jaxpr=jaxpr)
        filled = [stack.like() for stack in stacks]
        for stack, y, after in zip(state[num_carry:], outputs[num_carry:], filled, strict=True):
            row = _reshaped(body, y, (1, *y.shape))
            body.append(
                Operation(
                    "put", [stack, row, place], [after], {"axes": (0,), "function": None, "inside": True}
                )
            )
        count = _scalar(body, "add", INT32, count, 1)
        return [_scalar(body, "lt", BOOL, count, length), count, *outputs[:num_carry], *filled]

    if length >= 2**31:
        raise Unsupported("a scan of 2³¹ steps or more")
    state = [*first, *stacks]
    return _loop(into, constant(True), [constant(0, INT32), *state], step)[1:] if length else state


def _cond(into: Operations, index: Value, *inputs: Value, branches: Any) -> list[Value]:
    """Each branch in turn updates the outputs. One that some branch returns as it got it is updated in place."""
    bare = [jaxprs.parts(each)[0] for each in branches]
    kept = {  # the place of such an output, and that of its input
        each.outvars.index(given): place
        for each in bare
        for place, given in enumerate(each.invars)
        if any(given is out for out in each.outvars)
    }
    outputs = [_value(each.aval) for each in bare[0].outvars]
    state = [inputs[kept[i]] if i in kept else _unset(into, y.shape, y.dtype) for i, y in enumerate(outputs)]
    for number, branch in enumerate(branches):

        def step(body: Operations, *state: Value, branch: Any = branch) -> list[Value]:
            standing = {place: state[i] for i, place in kept.items()}
            return [
                constant(False),
                *_call(body, *(standing.get(*each) for each in enumerate(inputs)), jaxpr=branch),
            ]

        # An index out of range takes the last branch, as in XLA.
        taken = _scalar(into, "eq", BOOL, index, number)
        if number == len(branches) - 1:
            outside = _scalar(into, "lt", BOOL, index, 0), _scalar(into, "ge", BOOL, index, number)
            taken = _scalar(into, "or", BOOL, *outside)
        state = _loop(into, taken, state, step, once=True)
    return state


def _by_platform(
    into: Operations, index: Value, *inputs: Value, branches: Any, branches_platforms: Any
) -> list[Value]:
    return _call(into, *inputs, jaxpr=branches[_platform(branches_platforms)])


def _platform(platforms: Any) -> int:
    return next(place for place, names in enumerate(platforms) if names is None or "cpu" in names)


def _solve(into: Operations, *inputs: Value, const_lengths: Any, jaxprs: Any) -> list[Value]:
    """A linear solve holds four functions, with the constants of each. Only `solve` runs."""
    start = const_lengths.matvec + const_lengths.vecmat
    return _call(
        into, *inputs[start:][: const_lengths.solve], *inputs[sum(const_lengths) :], jaxpr=jaxprs.solve
    )


def _same(into: Operations, *inputs: Value) -> list[Value]:
    return list(inputs)


_CONTROL: dict[str, Callable[..., list[Value]]] = {
    "call": _call,
    "while": _while,
    "scan": _scan,
    "cond": _cond,
    "by_platform": _by_platform,
    "platform_index": lambda into, *, platforms: [constant(_platform(platforms), INT32)],
    "custom_linear_solve": _solve,
    **dict.fromkeys(("copy", "stop_gradient", "optimization_barrier", "name", "random_clone"), _same),
}
