"""What a card's chunks need: sums on the device, and a width that its memory allows."""

from dataclasses import astuple

import jax
import numpy as np
import pytest

import varde_jax as vj
from varde_jax import bandit
from varde_jax.core import tracing
from varde_jax.core.hints import ON_ACCELERATOR, steps
from varde_jax.engine import chunks, driver
from varde_jax.engine.job import make_job
from varde_jax.engine.player import Player
from varde_jax.stats.tally import ROUND, Summed, Tally, summed

PROBLEM = bandit.gaussian([1e3 + 0.3, 1e3 + 0.2, 1e3], 0.3)


@pytest.mark.parametrize("runs", [1, 64, ROUND, ROUND + 4097, 2 * ROUND - 1])
def test_a_device_sums_to_the_bits_of_the_host(runs):
    random = np.random.default_rng(0)
    values = random.normal(size=(3 * ROUND + 100, 2)) * 10.0 ** random.integers(-8, 8, (3 * ROUND + 100, 1))
    with jax.enable_x64(True):
        sums = jax.device_get(jax.jit(summed, static_argnums=2)(values[ROUND : 3 * ROUND], runs, jax.numpy))
    got = Tally.of(values[:ROUND]).plus(sums).plus(values[ROUND + runs :])
    np.testing.assert_equal(astuple(got), astuple(Tally.of(values)))
    np.testing.assert_allclose(got.mean, values.mean(axis=0), rtol=1e-11)
    np.testing.assert_allclose(got.deviations, values.var(axis=0) * len(values), rtol=1e-11)


def test_a_study_summed_on_the_device_equals_one_summed_on_the_host(tmp_path):
    def study(runs, **options):
        methods, every = {"VarDE": bandit.varde()}, {"checkpoints": [4], "record": ["sample_means"]}
        return vj.run_study({"p": PROBLEM}, methods, budgets=6, runs=runs, **every, **options).result()

    study(1000, out=tmp_path, chunk_size=ROUND)
    resumed, whole = study(2 * ROUND + 77, out=tmp_path, chunk_size=ROUND), study(2 * ROUND + 77)
    for name in whole.metrics:
        np.testing.assert_equal(astuple(resumed._tallies[name]), astuple(whole._tallies[name]))

    job = make_job(
        PROBLEM, bandit.varde(), budget=6, seed=0, checkpoints=[4], record=["sample_means"], backend="fused"
    )
    kinds = [
        type(chunk["error"])
        for chunk in driver.sum_chunks(job, range(1000, ROUND + 9), driver.Resources(ROUND))
    ]
    assert kinds == [np.ndarray, Summed]


def test_a_fault_in_a_summed_chunk_names_its_run_unless_that_is_padding():
    def reward(key, arm):
        return jax.numpy.where(jax.random.uniform(key) < 1e-4, np.nan, arm)

    def play(runs, **options):
        return vj.simulate(bandit.custom(reward, [0, 1]), bandit.uniform(), budget=2, runs=runs, **options)

    with pytest.raises(ValueError, match="a reward was NaN") as on_host:
        play(ROUND)
    with pytest.raises(ValueError, match=str(on_host.value)):
        play(ROUND, chunk_size=ROUND)
    first = int(str(on_host.value).split()[2].replace(",", ""))
    assert play(first, chunk_size=ROUND).runs == first


def values(**options):
    return vj.simulate(PROBLEM, bandit.varde(), budget=20, runs=50, per_run=True, **options).values(
        "simple_regret"
    )


def test_a_chunk_that_the_device_refuses_is_halved(monkeypatch):
    wanted, call, widths = values(), tracing.Compiled.__call__, []

    def refusing(self, *arguments):
        widths.append(len(arguments[-1]))
        if widths[-1] > most:
            raise jax.errors.JaxRuntimeError(
                "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1 bytes."
            )
        return call(self, *arguments)

    monkeypatch.setattr(tracing.Compiled, "__call__", refusing)
    most = 10
    np.testing.assert_array_equal(values(chunk_size=27, workers=1), wanted)
    assert widths[:3] == [27, 13, 6] and set(widths[3:]) == {6}
    most = 1
    with pytest.raises(ValueError, match="no memory for even 2 runs"):
        values(chunk_size=6, workers=1)


def test_a_chunk_is_sized_by_the_compiled_programs_account(monkeypatch):
    class Wasteful(bandit.Method):  # its state is a few numbers, and each step sorts many
        def select(self, state, arms, key):
            return jax.numpy.argsort(jax.random.uniform(key, (10_000,)))[0] % arms.size

    monkeypatch.setattr(chunks, "_memory", lambda device: 10**7)
    player = Player(
        make_job(PROBLEM, Wasteful(), budget=3, seed=0, backend="xla"), 10**6, jax.devices()[:1], None, 2
    )
    assert 10**7 / 5 < 2 * player._program[1].bytes() <= 10**7 and player.span < 128


def test_a_chunk_whose_rows_an_int32_cannot_count_is_refused():
    problem = bandit.gaussian(np.linspace(0, 1, 1000), 1)
    with pytest.raises(ValueError, match="at most 2,147,483 of these runs"):
        vj.simulate(problem, bandit.uniform(), budget=1000, runs=10, chunk_size=2**22)


def test_steps_in_strides_are_the_same_steps():
    def polynomial(start, stop):
        return steps(lambda step, total: 3 * total + step, start, stop, 0)

    plain = jax.jit(polynomial)
    with ON_ACCELERATOR(True):
        assert "scan" in str(plain.trace(0, 0).jaxpr)
        strided = plain.lower(0, 0).compile()
    for bounds in [(0, 0), (5, 2), (3, 7), (3, 11), (2, 21)]:
        assert strided(*bounds) == plain(*bounds)
