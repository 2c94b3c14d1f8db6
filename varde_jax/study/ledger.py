"""The results of a study under way, kept in memory and stored every few seconds."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import jax

from varde_jax.engine import processes
from varde_jax.engine.result import Result
from varde_jax.study.design import Cell, key_of
from varde_jax.study.results import Study
from varde_jax.study.settings import describe_study
from varde_jax.study.storage import Folder

SAVE_SECONDS = 5.0
"""The most work that a kill can lose, beside the chunks in flight."""


class Ledger:
    """Each cell's result so far. Only the first process writes, and only if there is a folder."""

    def __init__(self, cells: list[Cell], launch: dict[str, Any], redo: Collection[str]) -> None:
        self.cells = cells
        self.results = [Result(c.job.seed, c.job.checkpoints, c.job.run.describe(), {}) for c in cells]
        self._manifest: dict[str, Any] = {"launches": [launch]}
        self._writer: Folder | None = None
        self._files = list(range(len(cells)))
        self._unsaved: set[int] = set()
        self._redo = redo
        self._outdated: list[int] = []
        self._announced = False
        self._saved_at = time.monotonic()

    @contextmanager
    def stored_in(self, path: str | os.PathLike[str] | None) -> Iterator[None]:
        """Resume from a folder, and save to it on the way and at the end, however that comes.

        A call that fails before it has played a run leaves the stored results as they were.
        """
        with ExitStack() as stack:
            if jax.process_count() > 1:
                processes.require_same("study and folder", (describe_study(self.cells), path is None))
            if path is not None:
                try:
                    self._resume(Folder(path), stack)
                except (ValueError, OSError):
                    processes.gather(-1)
                    raise
                if len(set(processes.gather(sum(result.runs for result in self.results)))) > 1:
                    raise ValueError(f"another process failed to open {path}, or sees other results there")
            try:
                yield
            finally:
                if self._unsaved:
                    self._save()
            if self._outdated and not self._announced:
                self._save()

    def update(self, index: int, result: Result) -> None:
        """Record a cell's newer result."""
        self.results[index] = result
        self._unsaved.add(index)
        if time.monotonic() - self._saved_at > SAVE_SECONDS:
            self._save()

    def study(self) -> Study:
        """The results so far."""
        launches = self._manifest["launches"]
        cells = tuple((cell.labels, result) for cell, result in zip(self.cells, self.results, strict=True))
        return Study(cells, tuple(launches if self._announced else launches[:-1]))

    def _resume(self, folder: Folder, stack: ExitStack) -> None:
        if jax.process_index() == 0:
            stack.enter_context(folder.locked())
            self._writer = folder
        labels = [cell.labels for cell in self.cells]
        self._manifest, self._outdated = folder.begin(
            describe_study(self.cells), labels, self._manifest["launches"][0], self._redo
        )
        # The same study may list its cells in another order.
        files = {key_of(stored): index for index, stored in enumerate(self._manifest["cells"]) if stored}
        self._files = [files[key_of(each)] for each in labels]
        for index, file in enumerate(self._files):
            if file not in self._outdated:
                self.results[index] = folder.read_cell(file, labels[index]) or self.results[index]

    def _save(self) -> None:
        self._saved_at = time.monotonic()
        if self._writer is not None:
            if not self._announced:
                # In this order, a kill cannot leave old results under new settings.
                for file in self._outdated:
                    self._writer.discard(file)
                self._writer.write_manifest(self._manifest)
            for index in sorted(self._unsaved):
                self._writer.write_cell(self._files[index], self.cells[index].labels, self.results[index])
        self._unsaved.clear()
        self._announced = True
