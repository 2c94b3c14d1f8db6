"""Driving a user's slow function through an executor, with a log from which a killed experiment resumes."""

import contextlib
import json
import os
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import filelock

from varde_jax.core import checks
from varde_jax.engine.simulation import progress_bar

Task = tuple[str, ...]
"""The arguments of one call: an arm, and for paired outcomes an item."""


class Experiment(NamedTuple):
    """What `drive` needs of an experiment.

    Attributes:
        fields: What the log calls the parts of a task.
        told: The outcomes that it has so far.
        most: The most that it may come to, if that is known.
        ask: The next task, or None if there is none until others are told.
        check: It raises a `ValueError` for an outcome that `tell` would refuse. Any thread may call it.
        replay: It tells logged tasks and outcomes, all at once.
    """

    fields: tuple[str, ...]
    told: int
    most: int | None
    ask: Callable[[], Task | None]
    check: Callable[[float], object]
    tell: Callable[..., None]
    cancel: Callable[..., None]
    replay: Callable[[list[Task], list[float]], None]


def drive(
    experiment: Experiment,
    function: Callable[..., float],
    executor: Executor | None,
    workers: int | None,
    log: Any,
    progress: bool,
) -> None:
    """See `Live.run`."""
    if not callable(function):
        raise ValueError(f"function must be a function that returns an outcome, got {function!r}")
    workers = checks.integer(
        "workers", getattr(executor, "_max_workers", 1) if workers is None else workers, low=1
    )
    finished: queue.SimpleQueue[tuple[Future[Any], float | BaseException]] = queue.SimpleQueue()
    running: dict[Future[Any], Task] = {}
    lock = threading.Lock()

    with contextlib.ExitStack() as stack:
        file, told = (
            (None, experiment.told) if log is None else stack.enter_context(_resumed(Path(log), experiment))
        )
        bar = stack.enter_context(progress_bar(experiment.most, progress, initial=told, unit=" outcomes"))
        pool = executor or stack.enter_context(ThreadPoolExecutor(workers))

        def finish(task: Task, future: Future[Any]) -> None:
            """In the worker's thread, so that an outcome is on disk before anything else is done with it."""
            nonlocal told
            with lock:
                try:
                    value = future.result()
                    outcome = checks.number(
                        f"the outcome of {', '.join(map(repr, task))}",
                        int(value) if isinstance(value, bool) else value,
                    )
                    experiment.check(outcome)
                    if file:
                        entry = {
                            "number": told + 1,
                            **dict(zip(experiment.fields, task, strict=True)),
                            "outcome": outcome,
                        }
                        file.write(json.dumps(entry).encode() + b"\n")
                        os.fsync(file.fileno())
                    told += 1
                except BaseException as error:  # it is raised again in the caller's thread
                    outcome = error
                finished.put((future, outcome))

        def take_one() -> BaseException | None:
            future, outcome = finished.get()
            task = running.pop(future)
            if isinstance(outcome, BaseException):
                experiment.cancel(*task)
                return outcome
            experiment.tell(*task, outcome)
            bar.update()
            return None

        try:
            while True:
                while len(running) < workers and (task := experiment.ask()):
                    running[future := pool.submit(function, *task)] = task
                    future.add_done_callback(partial(finish, task))
                if not running:
                    return
                if error := take_one():
                    raise error
        finally:  # what has been paid for is kept
            wait([future for future in running if not future.cancel()])
            while running:
                take_one()


@contextlib.contextmanager
def _resumed(path: Path, experiment: Experiment) -> Iterator[tuple[BinaryIO, int]]:
    """The log, open for more, once the experiment has been told what it lacked; and its outcomes by then."""
    try:
        lock = filelock.FileLock(f"{path}.lock").acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(f"another process is writing to {path}: wait for it, or use another log") from None
    with lock, path.open("a+b", buffering=0) as file:
        whole, _, torn = path.read_bytes().rpartition(b"\n")
        try:
            entries = [json.loads(line) for line in whole.splitlines() if line.strip()]
            new = [entry for entry in entries if entry["number"] > experiment.told]
            tasks = [tuple(entry[name] for name in experiment.fields) for entry in new]
            outcomes = [entry["outcome"] for entry in new]
            if not b'{"number"'.startswith(torn[:9]):
                raise ValueError("its last line is no outcome")
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(
                f"{path} is not the log of such an experiment ({error}): use another name"
            ) from None
        if [entry["number"] for entry in new] != list(
            range(experiment.told + 1, experiment.told + 1 + len(new))
        ):
            raise ValueError(
                f"{path} was written by an experiment that had other outcomes too: tell this one those first"
            )
        experiment.replay(tasks, outcomes)
        file.truncate(path.stat().st_size - len(torn))  # a line that a kill cut short
        yield file, experiment.told + len(new)
