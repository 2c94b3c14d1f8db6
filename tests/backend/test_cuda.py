"""The kernel of a GPU. Its one-thread form is run on the CPU, and on a card where there is one."""

import re
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from jax import lax

import varde_jax as vj
from tests.backend.both import assert_same
from tests.backend.test_programs import PROGRAMS, numbers, perform
from tests.test_contract import ARGUMENTS, DOMAINS, METHODS
from varde_jax import backend, bandit, mdp, tree
from varde_jax.backend import trust
from varde_jax.backend.fused import call, cuda, kernel, machine, threads
from varde_jax.core.random import Stream
from varde_jax.core.tracing import Jitted
from varde_jax.engine.batch import on_device, play_batch, run_indices
from varde_jax.engine.driver import trace_job
from varde_jax.engine.job import make_job

CARD = jax.devices()[0]
on_a_card = pytest.mark.skipif(CARD.platform != "gpu", reason="needs a GPU")
H100 = type("Card", (), {"platform": "gpu", "device_kind": "H100", "compute_capability": "9.0"})()
UNTOUCHED = 0xA5
MEANS = np.linspace(0, 0.5, 20)
CASES = {
    "varde": (bandit.bernoulli(MEANS), bandit.varde(), 200),
    "auto_varde": (bandit.gaussian(MEANS, 0.4), bandit.auto_varde(), 100),
    "many arms": (bandit.gaussian(np.linspace(0, 1, 300), 0.4), bandit.as_run(bandit.ucb_e()), 400),
    "tree": (tree.synthetic_tree(), tree.varde(), 60),
    "mdp": (mdp.river_swim(10), mdp.varde(), 400),
}


def in_threads(graph, inputs):
    """The outputs, with one thread after another. No byte may be written by two threads that a card runs at once."""
    run, runs = threads.source(graph), len(inputs[-1])
    outputs = [np.zeros((runs, *each.shape), each.dtype) for each in graph.outputs]
    arrays = [*(np.ascontiguousarray(each.constant) for each in kernel.tables(graph)), *inputs, *outputs]
    loads = "\n".join(
        f"%at{i} = getelementptr ptr, ptr %all, i32 {i}\n%p{i} = load ptr, ptr %at{i}"
        for i in range(run.arrays + 2)
    )
    text = f"""{run.text}
    define void @play(ptr %all, ptr %unused, i32 %place) {{
      {loads}
      %run = zext i32 %place to i64
      %thread = urem i32 %place, {threads.THREADS}
      call void @run(i64 %run, i32 %thread, {", ".join(f"ptr %p{i}" for i in range(run.arrays + 2))})
      ret void
    }}"""
    play = machine.Kernel(kernel.Source(text, 0, False), machine.host())
    blocks = -(-runs // threads.THREADS)
    shared, scratch = (
        np.full((blocks, threads.THREADS * size + 64), UNTOUCHED, np.uint8)
        for size in (run.shared, run.scratch)
    )
    writers = [np.zeros(each.shape, np.uint8) for each in (shared, scratch)]
    for place in range(runs):
        play([shared[place // threads.THREADS], scratch, *arrays], place)
        for memory, count in zip((shared, scratch), writers, strict=True):
            count += memory != UNTOUCHED
            memory[:] = UNTOUCHED
    assert all(count.max() <= 1 for count in writers)
    assert not writers[0][:, -64:].any() and not writers[1].ravel()[-64 * blocks :].any()
    return outputs


def in_vectors(graph, inputs):
    outputs = [np.zeros((len(inputs[-1]), *each.shape), each.dtype) for each in graph.outputs]
    tables = [np.ascontiguousarray(each.constant) for each in kernel.tables(graph)]
    call._kernel(graph, 4, machine.host())([*tables, *inputs, *outputs], len(inputs[-1]))
    return outputs


def compiled(name):
    problem, method, budget = CASES[name]
    record = problem.prepare(method, budget).describe()
    job = make_job(problem, method, budget=budget, seed=0, record=record)
    trace = trace_job(job)
    with jax.enable_x64(job.float64):
        inputs = *trace.jaxpr.consts, *jax.tree.leaves((on_device(job.run), Stream.from_seed(0)))
        return call._graph(*call._key(trace)), [*map(np.asarray, inputs), run_indices(range(70))]


@pytest.mark.parametrize("name", CASES)
def test_a_thread_gives_the_bits_of_a_vector(name):
    assert_same(in_threads(*compiled(name)), in_vectors(*compiled(name)))


@settings(max_examples=12)
@given(PROGRAMS)
def test_a_thread_plays_a_random_program_as_a_vector_does(program):
    def play(ab, xy, st, run):
        state = (*ab[run], *xy[run], *st[run])
        return lax.fori_loop(0, 3, lambda i, x: perform(program, x, i), state)[:4]

    inputs = [numbers(2), numbers(2, 40), numbers(2, 40, 5), np.arange(19, dtype=np.int32)]
    graph = call._graph(*call._key(Jitted(play).trace(*inputs[:-1], np.int32(0))))
    assert_same(in_threads(graph, inputs), in_vectors(graph, inputs))


def test_a_bandits_ptx_keeps_its_state_on_the_chip_and_rounds_as_a_cpu_does():
    graph, _ = compiled("auto_varde")
    text = cuda.ptx(graph, 1000)
    assert cuda.source(graph).scratch == 0 and "st.shared" in text
    assert not re.search(r"\b(ld|st)\.[bfus]\d", text), "an access whose kind of memory is not known is slow"
    # An operation with no rounding named may be fused with another, or be approximate.
    assert set(re.findall(r"\b(?:add|sub|mul|div|sqrt|rcp|fma)\.([\w.]*)f32", text)) == {"rn.ftz."}


def test_the_launch_names_the_arrays_that_the_kernel_takes():
    problem, method, budget = CASES["tree"]
    arguments = on_device(problem.prepare(method, budget)), Stream.from_seed(0), run_indices(range(100))
    options = {"checkpoints": (budget,), "names": ("nodes",), "backend": "fused", "platform": "gpu"}
    text = (
        jax.jit(lambda *x: play_batch(*x, **options))
        .trace(*arguments)
        .lower(lowering_platforms=("cuda",))
        .as_text()
    )
    (line,) = (each for each in text.splitlines() if "xla.gpu.ptx" in each)
    operands, results = (part.count("tensor<") for part in line.rpartition(" : ")[2].split("->"))
    assert len(set(re.findall(r"play_param_\d+", line))) == operands + results
    assert f"output_indices = {list(range(operands, operands + results))}" in line
    assert "grid_x = 4," in line and "callback" not in text


def test_a_table_of_keys_reaches_the_card_whole():
    keys = jax.random.split(jax.random.key(0), 12)
    draw = Jitted(lambda run: jax.jit(lambda i: jax.random.bits(keys[i]))(run))
    traced = jax.jit(lambda runs: backend.batched("fused", "gpu", draw, own=runs)).trace(
        np.arange(5, dtype=np.int32)
    )
    line = next(
        each
        for each in traced.lower(lowering_platforms=("cuda",)).as_text().splitlines()
        if "gpu.ptx" in each
    )
    assert re.search("tensor<(96xui8|12x2xui32)>", line.rpartition(" : ")[2])


def test_what_a_card_cannot_do_is_named():
    def trace():
        return Jitted(lambda x: jnp.sin(x)).trace(1.0)

    with pytest.raises(ValueError, match="the function 'sin' of float32 on a GPU"):
        backend.choose("fused", H100, trace)
    older = SimpleNamespace(platform="gpu", device_kind="V100", compute_capability="7.0")
    assert "the device 'V100'" in backend.choose("auto", older, trace).reason


def test_auto_trusts_a_card_only_once_it_has_been_checked(monkeypatch):
    def choice(asked="auto"):
        trust.doubt.cache_clear()
        return backend.choose(asked, H100, lambda: Jitted(lambda x: x + 1).trace(1.0))

    monkeypatch.setattr(trust, "HAS_PASSED_ON_A_CARD", False)
    assert choice() == ("xla", "the fused back end has not yet passed its tests on a GPU")
    assert choice("fused").name == "fused"
    monkeypatch.setattr(trust, "HAS_PASSED_ON_A_CARD", True)
    monkeypatch.setattr(trust, "disagreement", lambda device: None)
    assert choice().name == "fused"
    monkeypatch.setattr(trust, "disagreement", lambda device: "it differs")
    with pytest.warns(UserWarning, match="XLA is used on H100, because it differs"):
        assert choice() == ("xla", "it differs")


def test_the_check_of_a_device_passes_and_can_fail(monkeypatch):
    assert trust.disagreement(CARD) is None
    right = call.batched
    monkeypatch.setattr(
        call, "batched", lambda function, given, runs, *rest: right(function, given, runs ^ 1, *rest)
    )
    assert trust.disagreement(CARD) == "a fused kernel gave other results there"


@on_a_card
@pytest.mark.parametrize("name", METHODS)
def test_a_card_gives_the_bits_of_a_cpu(name):
    *_, problem, budget, _ = DOMAINS[name.partition(".")[0]]
    method = METHODS[name](**ARGUMENTS.get(name, {}))
    every = problem.prepare(method, budget).describe()

    def values(device):
        options = {"record": every, "per_run": True, "backend": "fused", "devices": [device]}
        result = vj.simulate(problem, method, budget=budget, runs=200, **options)
        return {metric: result.values(metric) for metric in every}

    try:
        got = values(CARD)
    except ValueError as error:
        assert "on a GPU" in str(error)
        pytest.skip(str(error))
    assert_same(got, values(jax.devices("cpu")[0]))
