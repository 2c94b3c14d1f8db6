import itertools
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from varde_jax.backend import batched
from varde_jax.core import table
from varde_jax.core.random import Stream
from varde_jax.core.tracing import Jitted

TABLES = np.arange(15, dtype=np.float32).reshape(3, 5)
INDICES = np.array([4, 0, 2], np.int32)
ENTRIES = np.array([-1, -2, -3], np.float32)


def pick(batched, *values):
    """Arguments for `vmap`, and the arguments of each run."""
    arguments = [value if own else value[0] for value, own in zip(values, batched, strict=True)]
    runs = [[value[run * own] for value, own in zip(values, batched, strict=True)] for run in range(3)]
    return [0 if own else None for own in batched], arguments, runs


@pytest.mark.parametrize("batched", [(1, 1), (1, 0), (0, 1)])
def test_read_whatever_is_batched(batched):
    axes, arguments, runs = pick(batched, TABLES, INDICES)
    np.testing.assert_array_equal(jax.vmap(table.read, axes)(*arguments), [t[i] for t, i in runs])


@pytest.mark.parametrize("batched", list(itertools.product((0, 1), repeat=3))[1:])
def test_write_whatever_is_batched(batched):
    axes, arguments, runs = pick(batched, TABLES, INDICES, ENTRIES)
    expected = [np.where(np.arange(5) == i, entry, t) for t, i, entry in runs]
    np.testing.assert_array_equal(jax.vmap(table.write, axes)(*arguments), expected)


def on_xla(function):
    """For a batch of tables. That back end has its own way to find an extreme."""
    one = Jitted(lambda row: function(row))
    return jax.jit(lambda tables: batched("xla", jax.default_backend(), one, own=tables))


batched_argmax, batched_argmin = on_xla(table.argmax), on_xla(table.argmin)


@pytest.mark.parametrize("size", [1, 20, 64, 65, 72, 603])
@given(data=st.data())
def test_argmax_takes_the_first_largest_and_never_a_nan(size, data):
    entries = st.sampled_from([-np.inf, -1.0, 0.0, 2.5, np.inf])
    tables = data.draw(arrays(np.float32, (9, size), elements=entries))
    tables[0, data.draw(st.integers(0, size - 1))] = np.nan
    np.testing.assert_array_equal(batched_argmax(tables), [-1, *tables[1:].argmax(axis=1)])
    assert [table.argmax(tables[0]), table.argmax(tables[1])] == [-1, tables[1].argmax()]


@pytest.mark.parametrize("size", [7, 70])
def test_argmin_is_numpys_unless_an_entry_is_nan(size):
    tables = np.random.default_rng(0).integers(-9, 9, (50, size)).astype(np.float32)
    tables[0, 3], tables[1] = np.nan, np.inf
    expected = [-1, *tables[1:].argmin(axis=1)]
    assert batched_argmin(tables).tolist() == [table.argmin(row) for row in tables] == expected


@pytest.mark.parametrize("size", [20, 65, 603])
def test_argmax_finds_an_entry_in_every_place(size):
    places = np.arange(size)
    alone, first_of_equals = np.eye(size, dtype=np.float32), np.triu(np.ones((size, size), np.float32))
    np.testing.assert_array_equal(batched_argmax(alone), places)
    np.testing.assert_array_equal(batched_argmax(first_of_equals), places)
    np.testing.assert_array_equal(batched_argmax(np.where(alone, np.nan, first_of_equals)), -1)


@pytest.mark.parametrize("size", [5, 100])
def test_argmax_of_integers_is_exact(size):
    tables = np.full((2, size), np.iinfo(np.int32).min, np.int32)
    tables[1, 1:3] = 2**30, 2**30 + 1
    assert batched_argmax(tables).tolist() == batched_argmin(~tables).tolist() == [0, 2]
    assert [table.argmin(row) for row in ~tables] == [0, 2]


@pytest.mark.parametrize("size", [5, 100])
def test_argmax_takes_flags(size):
    flags = np.arange(size) >= np.array([[3], [size]])
    assert batched_argmax(flags).tolist() == [table.argmax(row) for row in flags] == [3, 0]


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_argmax_refuses_what_is_not_a_table(shape):
    with pytest.raises(ValueError, match="flat array with at least one entry"):
        batched_argmax(np.zeros((4, *shape)))


def test_every_permutation_is_equally_likely():
    orders = jax.vmap(lambda stream: table.permutation(stream, 4))(Stream.from_seed(0).at(jnp.arange(24_000)))
    counts = Counter(map(tuple, orders.tolist()))
    assert set(counts) == set(itertools.permutations(range(4)))
    assert stats.chisquare(list(counts.values())).pvalue > 1e-4
