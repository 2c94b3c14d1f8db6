import subprocess
import sys
import tracemalloc

import chex
import jax
import numpy as np
import pytest

import varde_jax as vj
from varde_jax import bandit
from varde_jax.bandit.methods.ucb_e import UCBE
from varde_jax.core.random import Stream
from varde_jax.engine import programs
from varde_jax.engine.batch import on_device, play_batch, run_indices
from varde_jax.paper.bandits import INSTANCES

PROBLEM, BUDGET = INSTANCES["BAI.4"]


def run(method=None, problem=PROBLEM, **options):
    return vj.simulate(problem, method or bandit.varde(), **{"budget": BUDGET, "runs": 1100, **options})


@pytest.mark.parametrize(("chunk_size", "workers"), [(1, 2), (7, 1), (100, 3), (4096, 1)])
def test_chunks_and_threads_change_nothing(chunk_size, workers):
    expected = run(record=["pulls"], per_run=True)
    result = run(record=["pulls"], per_run=True, chunk_size=chunk_size, workers=workers)
    np.testing.assert_array_equal(result.values("pulls"), expected.values("pulls"))
    assert result.estimate("simple_regret") == expected.estimate("simple_regret")


def test_a_run_depends_on_the_seed_and_its_index_alone():
    def pulls(**options):
        return run(record=["pulls"], per_run=True, **options).values("pulls")

    np.testing.assert_array_equal(pulls(runs=2000)[:1100], pulls())
    assert len(np.unique(np.concatenate([pulls(), pulls(seed=1)]), axis=0)) == 2200


@pytest.mark.parametrize("method", [bandit.varde(), bandit.successive_rejects()])
def test_checkpoints_do_not_change_a_run(method):
    curve = run(method, checkpoints=[90, 20, 20, 31], record=["pulls"])
    assert curve.checkpoints == (20, 31, 90, BUDGET)
    np.testing.assert_allclose(curve.curve("pulls").mean.sum(axis=1)[:3], [20, 31, 90])
    assert curve.estimate("simple_regret") == run(method).estimate("simple_regret")


def test_new_numbers_compile_nothing(compilations):
    run(chunk_size=96)
    assert "jit(play_batch)" in compilations
    compilations.clear()
    other = bandit.gaussian(np.arange(10, dtype=np.float32) + 10_000, 2)
    run(
        bandit.varde(temperature=1, variance_floor=np.float32(0.5)), other, seed=2**40, runs=50, chunk_size=96
    )
    assert compilations == []


def test_host_memory_does_not_grow_with_runs():
    def peak(runs):
        tracemalloc.start()
        run(bandit.uniform(), bandit.bernoulli([0.5, 0.4]), budget=2, runs=runs, chunk_size=1024)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak(20_000)
    assert peak(400_000) < peak(40_000) + 200_000  # keeping one byte a run would add 360,000


def test_device_memory_does_not_grow_with_the_budget():
    def scratch(budget):
        arguments = (
            on_device(PROBLEM.prepare(bandit.varde(), budget)),
            Stream.from_seed(0),
            run_indices(range(64)),
        )
        compiled = (
            jax.jit(play_batch, static_argnames=("checkpoints", "names"))
            .trace(*arguments, checkpoints=(budget,), names=("error",))
            .lower()
            .compile()
        )
        return compiled.memory_analysis().temp_size_in_bytes

    assert scratch(10**6) == scratch(100)


def test_no_kernel_is_split_between_threads():
    lowered = jax.jit(jax.numpy.sin).lower(jax.ShapeDtypeStruct((2**22,), np.float32))
    split = 'outer_dimension_partitions":["'
    if split not in lowered.compile().as_text():
        pytest.skip("XLA splits no kernel here")
    assert split not in lowered.compile(programs.options(jax.devices()[0])).as_text()


def test_float64_stays_inside_the_call():
    result = run(bandit.as_run(bandit.uniform()), per_run=True, workers=2)
    assert result.values("simple_regret").dtype == np.float64
    assert not jax.config.jax_enable_x64


def test_the_loop_lowers_for_cuda_with_no_host_callback():
    arguments = (
        on_device(PROBLEM.prepare(bandit.varde(), BUDGET)),
        Stream.from_seed(0),
        run_indices(range(64)),
    )
    traced = jax.jit(play_batch, static_argnames=("checkpoints", "names")).trace(
        *arguments, checkpoints=(BUDGET,), names=("error",)
    )
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.while" in text
    assert "callback" not in text


def test_importing_changes_no_setting_and_starts_no_backend():
    program = """
import jax
before = dict(jax.config.values)
import varde_jax, varde_jax.paper.bandits
assert dict(jax.config.values) == before
jax.config.update("jax_num_cpu_devices", 3)  # raises once a backend has started
assert jax.device_count("cpu") == 3
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_result_explains_what_it_lacks():
    result = run()
    assert "error: 0.1" in repr(result)
    with pytest.raises(ValueError, match=r"record=\['pulls'\]"):
        result.estimate("pulls")
    with pytest.raises(ValueError, match="did you mean 'simple_regret'"):
        result.estimate("regret")
    with pytest.raises(ValueError, match="per_run=True"):
        result.values("error")
    with pytest.raises(ValueError, match="same seed and runs"):
        result.difference(run(seed=1), "error")


def test_a_paired_difference_is_that_of_the_runs():
    first, second = (run(bandit.varde(temperature=t), per_run=True) for t in (0.1, 0.15))
    differences = first.values("error").astype(float) - second.values("error")
    paired = first.difference(second, "error")
    assert paired.mean == pytest.approx(differences.mean())
    assert paired.stderr == pytest.approx(differences.std(ddof=1) / np.sqrt(1100))
    assert paired.stderr < np.hypot(first.estimate("error").stderr, second.estimate("error").stderr)


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
@pytest.mark.full
def test_compiled_programs_are_released_before_they_use_up_the_memory_mappings(monkeypatch):
    def mappings_after(budget):
        vj.simulate(bandit.gaussian([0, 1], 1), bandit.uniform(), budget=budget, runs=2)
        return programs.mappings()

    first, _, _, kept = map(mappings_after, (7, 9, 11, 13))
    monkeypatch.setattr(programs, "MOST_MAPPINGS", first)
    programs._check_once.cache_clear()
    assert mappings_after(15) < kept


def test_the_librarys_own_code_is_traced_once_whatever_its_numbers(monkeypatch):
    run(bandit.ucb_e(), budget=37)
    monkeypatch.setattr(UCBE, "index", chex.assert_max_traces(UCBE.index, n=0))
    assert run(bandit.ucb_e(a=0.7), budget=37, seed=5).runs
    with pytest.raises(AssertionError, match="traced"):
        run(bandit.ucb_e(), budget=38)
