"""From tables of outcomes to a bandit.

`sources` takes any source to a `Sheet` of text. `layout`, `counts` and `direction` find what each column is, or raise a
`Doubt`, and `readers` reads it into one model, `Outcomes`. The headings that they guess from are all in `words`. A
benchmark's export needs no guess (`benchmarks`).
"""
