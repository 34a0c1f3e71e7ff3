"""One round as plain MapReduce: from one checkpoint to the next. The key is a slice of the columns."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from howdah.lib.arrays import Floats, equal_ranges
from howdah.lib.rounds.algorithm import (
    Algorithm,
    Assignment,
    Merging,
    Method,
    Verdict,
    in_groups,
    weighted_sum,
)
from howdah.lib.rounds.checkpoints import Checkpoint, Position
from howdah.lib.rounds.vector_file import read_vector, write_vector
from howdah.lib.storage import Location


def next_checkpoint(folder: Location) -> Checkpoint:
    return Checkpoint(folder / "checkpoint")


@dataclass(frozen=True)
class SingleRound:
    algorithm: Method
    start: Checkpoint
    folder: Location
    slices: int

    @cached_property
    def _position(self) -> Position:
        return self.start.position()

    @cached_property
    def _shared(self) -> Floats:
        return self.start.shared(self._position)

    def map(self, worker: int, tick: Callable[[], None]) -> str:
        """Run a worker, and return the name of the file with its summary and update."""
        private = self.start.private(self._position, worker)
        contribution = self.algorithm.map(
            Assignment(worker, self._position.round, self._shared, private, tick)
        )
        next_checkpoint(self.folder).write_private(worker, contribution.private)
        name = f"worker-{worker}"
        with suppress(FileExistsError):
            write_vector(self.folder / name, np.concatenate([contribution.summary, contribution.update]))
        return name

    def reduce(self, index: int, names: Sequence[str]) -> Verdict:
        """Update one slice of the shared state. `names` are the workers' files, in worker order."""
        if isinstance(self.algorithm, Merging):
            messages = [read_vector(self.folder / name) for name in names]
            verdict, shared = self.algorithm.merge(self._shared, messages)
            updated = np.array_split(shared, self.slices, axis=1)[index]
        else:
            verdict, updated = self._add(self.algorithm, index, names)
        next_checkpoint(self.folder).write_shared(index, updated)
        return verdict

    def _add(self, algorithm: Algorithm, index: int, names: Sequence[str]) -> tuple[Verdict, Floats]:
        size = algorithm.summary_size
        summaries = np.stack([read_vector(self.folder / name, range(size)) for name in names])
        verdict = algorithm.judge(self._position.round, summaries)
        columns = equal_ranges(self._shared.shape[1], self.slices)[index]
        span = range(size + columns.start, size + columns.stop)
        totals = [
            weighted_sum(((w, read_vector(self.folder / name, span)) for name, w in group if w), len(span))
            for group in in_groups(list(zip(names, verdict.weights, strict=True)))
        ]
        while len(totals) > 1:
            totals = [
                weighted_sum(((np.float32(1), t) for t in group), len(span)) for group in in_groups(totals)
            ]
        return verdict, algorithm.update(self._shared[:, columns.start : columns.stop], totals[0], columns)
