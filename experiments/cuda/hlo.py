"""Faults that show in the text of a program that XLA has optimised."""

import math
import re
from collections.abc import Iterator


def _computations(text: str) -> dict[str, list[str]]:
    bodies = re.findall(r"^(?:ENTRY )?(%\S+) [^\n]*\{\n(.*?)^\}", text, re.MULTILINE | re.DOTALL)
    return {name: body.splitlines() for name, body in bodies}


def _loops(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each loop's own line, and the lines of its body and of all that the body calls."""
    computations = _computations(text)

    def inside(name: str) -> list[str]:
        lines = computations[name]
        called = re.findall(r"(?:calls|to_apply)=(%[\w.-]+)", "\n".join(lines))
        return lines + [line for each in dict.fromkeys(called) for line in inside(each)]

    for line in text.splitlines():
        if body := re.search(r" while\(.*body=(%[\w.-]+)", line):
            yield line, inside(body[1])


def step_loop(text: str) -> tuple[bool, int] | None:
    """Whether XLA can count the loop of a run's steps, and that loop's own kernels. A planner has no such loop."""
    loops = [
        ("known_trip_count" in line, body)
        for line, body in _loops(text)
        if re.search(r'steps\)*/while"', line)
    ]
    return max(((counted, sum(" fusion(" in line for line in body)) for counted, body in loops), default=None)


def copies(text: str, entries: int) -> int:
    """The most arrays of at least so many entries that one pass of a loop of steps, or a loop in it, copies."""
    shapes = (
        re.findall(r"= \w+\[([\d,]+)\]\S* copy\(", "\n".join(body))
        for line, body in _loops(text)
        if "steps" in line
    )
    return max(
        (sum(math.prod(map(int, shape.split(","))) >= entries for shape in each) for each in shapes),
        default=0,
    )


def calls_the_host(text: str) -> bool:
    return bool(re.search(r'custom_call_target="[^"]*callback| (outfeed|infeed|send|recv)\(', text))
