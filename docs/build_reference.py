"""Write reference.md, beside this file, from the docstrings of the public names. Run by `make reference`."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import varde_jax as vj
from varde_jax import plot
from varde_jax.paper import bandits, policy, tree_search

PAGE = Path(__file__).with_name("reference.md")
MODULES = {
    "vj": vj,
    "bandit": vj.bandit,
    "tree": vj.tree,
    "mdp": vj.mdp,
    "plot": plot,
    "vj.decision": vj.decision,
    "vj.theory": vj.theory,
    "vj.table": vj.table,
    "paper.bandits": bandits,
    "paper.tree_search": tree_search,
    "paper.policy": policy,
}
RETURNED = {
    vj.bandit.rare_error: (),
    vj.bandit.Live.standings: (),
    vj.tree.tabular: ("solve", "step"),
    vj.mdp.tabular: ("solve", "values", "transitions"),
}
"""Functions that return a class with no public name, and the members of it that are meant for users."""

HEAD = """# Reference

Every public name, after `import varde_jax as vj` and `from varde_jax import bandit, mdp, plot, tree`.
Import the paper's settings by module, as in `from varde_jax.paper import bandits`.
`make reference` builds this page from the docstrings, so edit those."""

_SECTION = re.compile(r"(Args|Attributes|Returns|Raises|Warns):\n(.*)", re.S)
_LABELS = {"Args": "Arguments"}


def page() -> str:
    """The whole reference, as Markdown."""
    contents = ["| Module | Names |", "|---|---|"]
    blocks = []
    for prefix, module in MODULES.items():
        members = {name: getattr(module, name) for name in module.__all__}
        names = sorted((name for name in members if not inspect.ismodule(members[name])), key=str.casefold)
        headings = {name: _heading(f"{prefix}.{name}", members[name]) for name in names}
        links = ", ".join(_link(name, heading) for name, heading in headings.items())
        contents.append(f"| {_link(prefix, prefix)} | {links} |")
        blocks += [f"## `{prefix}`", *markdown(module.__doc__)]
        for name, heading in headings.items():
            blocks += [f"### {heading}", *_entry(f"{prefix}.{name}", members[name])]
    return "\n\n".join([HEAD, "\n".join(contents), *blocks]) + "\n"


def markdown(docstring: str) -> Iterator[str]:
    """The paragraphs of a Google-style docstring, as Markdown blocks."""
    for paragraph in re.split(r"\n\n+", inspect.cleandoc(docstring)):
        if paragraph.startswith(">>>"):
            yield f"```pycon\n{re.sub(r'  # doctest: .*', '', paragraph)}\n```"
        elif section := _SECTION.fullmatch(paragraph):
            yield f"**{_LABELS.get(section[1], section[1])}**"
            items = re.split(r"\n(?=\S)", textwrap.dedent(section[2]))
            named = (re.sub(r"^([*\w, ]+): ", r"`\1`: ", " ".join(item.split())) for item in items)
            yield "\n".join(f"- {_literal(item)}" for item in named)
        elif paragraph.startswith("    "):
            yield f"```text\n{textwrap.dedent(paragraph)}\n```"
        else:
            # One line for each list item, or else for the paragraph: a wrapped formula could start with + or >.
            yield "\n".join(_literal(" ".join(part.split())) for part in re.split(r"\n(?=- )", paragraph))


def _entry(name: str, value: Any) -> Iterator[str]:
    if not callable(value):
        keys = isinstance(value, dict) and ", ".join(f"`{key}`" for key in value)
        yield f"A dict with the keys {keys}." if keys else f"The constant `{value!r}`."
        return
    if not vars(value).get("__doc__", value.__doc__):
        raise ValueError(f"{name} is public and has no docstring")
    is_record = inspect.isclass(value) and (dataclasses.is_dataclass(value) or issubclass(value, tuple))
    if not is_record:
        yield f"```py\n{_wrapped(_call(name, value))}\n```"
    yield from markdown(value.__doc__)
    if inspect.isclass(value):
        yield from _members(
            value, [each for each in vars(value) if not each.startswith("_") or each == "__call__"]
        )
    else:
        yield from _returned(value)


def _members(owner: type, names: Any) -> Iterator[str]:
    for name in names:
        member = getattr(owner, name)
        is_property = isinstance(member, property)
        if (is_property or inspect.isfunction(member) or inspect.ismethod(member)) and member.__doc__:
            label = f"{owner.__name__}.{name}"
            yield f"#### `{label if is_property else _call(label, member)}`"
            yield from markdown(member.__doc__)
            yield from _returned(member)


def _returned(function: Any) -> Iterator[str]:
    if function in RETURNED:
        kind = inspect.get_annotations(function, eval_str=True)["return"]
        if RETURNED[function]:
            yield f"The result, like each built-in environment, is of the class `{kind.__name__}`."
            yield from _members(kind, RETURNED[function])
        else:
            yield f"#### `{kind.__name__}`, which it returns"
            yield from markdown(kind.__doc__)


def _call(name: str, function: Any) -> str:
    """A signature without its annotations, whose text depends on the versions of Python and JAX."""
    parameters = [
        each.replace(
            annotation=each.empty, default=... if each.default is dataclasses.MISSING else each.default
        )
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return name + str(inspect.Signature(parameters)).replace("=Ellipsis", "=...")


def _wrapped(call: str) -> str:
    """A signature in lines that break between parameters, and not inside a default such as (0, 1)."""
    glued = re.sub(r" (?![A-Za-z_*/])", "\0", call)
    return textwrap.fill(glued, 100, subsequent_indent="    ", break_on_hyphens=False).replace("\0", " ")


def _heading(name: str, value: Any) -> str:
    return f"class `{name}`" if inspect.isclass(value) else f"`{name}`"


def _link(text: str, heading: str) -> str:
    anchor = re.sub(r"[^\w ]", "", heading).replace(" ", "-").lower()
    return f"[`{text}`](#{anchor})"


def _literal(text: str) -> str:
    """`text` with Markdown's marks escaped outside code and *emphasis*, since V* and m_L are maths."""
    return re.sub(r"(`[^`]*`|\B\*[a-z]+\*\B)|([*_<$~\\])", lambda found: found[1] or "\\" + found[2], text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
