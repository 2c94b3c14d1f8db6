"""The host's loop: play a range of runs in chunks, on every core, device and process."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from varde_jax.backend import Choice, choose
from varde_jax.core import checks, tracing
from varde_jax.core.random import Stream
from varde_jax.engine import processes, programs
from varde_jax.engine.batch import Outcome, on_device, play, play_batch, run_indices
from varde_jax.engine.chunks import NARROWEST, bytes_per_run, plan_chunks
from varde_jax.engine.job import Job


@dataclass(frozen=True)
class Resources:
    """How the work is divided, which never changes a result. None leaves a choice to the engine."""

    chunk_size: int | None = None
    workers: int | None = None
    devices: tuple[Any, ...] | None = None

    @classmethod
    def checked(cls, chunk_size: int | None, workers: int | None, devices: Iterable[Any] | None) -> Self:
        """The resources that a user asked for."""
        if devices is not None:
            devices = tuple(checks.items("devices", devices))
            local = all(isinstance(d, jax.Device) and d.process_index == jax.process_index() for d in devices)
            if not devices or not local or len(set(devices)) < len(devices):
                raise ValueError(
                    f"devices must be distinct devices from jax.local_devices(), got {devices!r}"
                )
        return cls(
            None if chunk_size is None else checks.integer("chunk_size", chunk_size, low=1),
            None if workers is None else checks.integer("workers", workers, low=1, high=4096),
            devices,
        )

    def used(self) -> Sequence[Any]:
        """The devices that will play."""
        chosen = jax.default_device.value
        return self.devices or (
            (chosen,) if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)
        )


def play_chunks(job: Job, runs: range | np.ndarray, resources: Resources) -> Iterator[dict[str, np.ndarray]]:
    """Yield the metrics of the runs with these rising indices, a chunk at a time, as arrays [runs, checkpoints, ...].

    Under `jax.distributed` the processes share the work, and each is given every chunk.

    Raises:
        ValueError: At the first run that reports a fault.
    """
    compiled, span, workers = _compile(job, runs.stop if isinstance(runs, range) else len(runs), resources)
    firsts = range(0, len(runs), span)

    def in_threads(own: range) -> Iterator[Outcome]:
        return _in_threads(lambda first: compiled(runs[first : first + span]), own, workers)

    for first, outcome in zip(firsts, processes.share(in_threads, firsts, at_once=workers), strict=False):
        played = runs[first : first + span]
        outcome = jax.tree.map(lambda array: array[: len(played)], outcome)  # noqa: B023
        _raise_faults(outcome, played)
        yield job.run.finished(outcome.metrics)


def settled(job: Job, resources: Resources, begun: str | None = None) -> tuple[Job, Choice]:
    """The job with its back end chosen, which `play_chunks` needs, and that choice. See `backend.choose`."""
    choice = choose(job.backend, resources.used()[0].platform, lambda: trace_job(job), begun)
    processes.require_same("back end", choice.name)
    return replace(job, backend=choice.name), choice


def trace_job(job: Job) -> tracing.Trace:
    """The program of one of a job's runs."""
    with jax.enable_x64(job.float64):
        arguments = on_device(job.run), Stream.from_seed(0), run_indices(range(1))[0]
        return play.trace(*arguments, checkpoints=job.checkpoints, names=tuple(job.metrics))


def _compile(job: Job, runs: int, resources: Resources) -> tuple[Callable[[Any], Outcome], int, int]:
    """A function that plays the given runs, the most that it takes, and the threads to use."""
    programs.make_room()
    float64, names = job.float64, tuple(job.metrics)
    devices = resources.used()
    processes.require_same("number of devices", len(devices))
    processes.require_same(
        "seed, budget, checkpoints, metrics and runs", (job.seed, job.checkpoints, names, runs)
    )
    mesh = Mesh(np.array(devices), ("devices",)) if len(devices) > 1 else None
    with jax.enable_x64(float64), tracing.unchanging():
        run, root = on_device(job.run), Stream.from_seed(job.seed)
        chunk_size, workers = plan_chunks(
            job.run,
            bytes_per_run(run, job.checkpoints, names),
            runs=-(-runs // (len(devices) * jax.process_count())),
            chunk_size=resources.chunk_size,
            workers=resources.workers,
            device=devices[0],
            fused_steps=job.checkpoints[-1] if job.backend == "fused" else None,
        )
        chunk_size, workers = processes.agree(chunk_size, workers)
        width = max(chunk_size, NARROWEST) * len(devices)
        run, root = jax.device_put((run, root), devices[0] if mesh is None else NamedSharding(mesh, jax.P()))
        # Compiled here, once, or every thread would compile it.
        arguments = programs.options(devices[0]), run, root, run_indices(range(width))
        compiled = play_batch.compile(
            *arguments, checkpoints=job.checkpoints, names=names, backend=job.backend, mesh=mesh
        )

    def play_some(runs: range | np.ndarray) -> Outcome:
        with jax.enable_x64(float64):  # threads do not inherit it
            return jax.tree.map(np.asarray, compiled(run, root, run_indices(runs, width)))

    return play_some, chunk_size * len(devices), workers


def _in_threads(play: Callable[[int], Outcome], firsts: range, workers: int) -> Iterator[Outcome]:
    pool = ThreadPoolExecutor(workers)
    waiting: deque[Future[Outcome]] = deque()
    try:
        for first in firsts:
            waiting.append(pool.submit(play, first))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _raise_faults(outcome: Outcome, runs: range | np.ndarray) -> None:
    # The domain's own faults come first: they name the cause, and a NaN metric is only its symptom.
    faults = dict(outcome.faults)
    for name, values in outcome.metrics.items():
        faults[f"the metric {name!r} is not finite"] = ~np.isfinite(values).reshape(len(values), -1).all(
            axis=1
        )
    for message, marked in faults.items():
        if marked.any():
            raise ValueError(f"in run {runs[int(marked.argmax())]:,}, {message}")
