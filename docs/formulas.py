"""For the manual's site: a `math` block as MathML, which a browser shows with no script and no network."""

from latex2mathml.converter import convert


def render(source, *_, **__):
    return f"<div>{convert(source, display='block')}</div>"
