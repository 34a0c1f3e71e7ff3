"""One round's all-reduce between resident tasks, through files.

Each worker writes its summary and update. Within a group of 16 workers, each task adds up an equal
slice of the columns and writes that; groups are then added in the same way, and every task reads
the last level. With a worker to a task and M bytes of weights, a task writes and reads about 2M
whatever the number of workers, and opens a few dozen files.
"""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from howdah.lib.arrays import Floats, equal_ranges
from howdah.lib.rounds.algorithm import GROUP, Contribution, in_groups, weighted_sum
from howdah.lib.rounds.spill import Held, hold
from howdah.lib.rounds.vector_file import read_vector, write_vector
from howdah.lib.storage import Location

SHORTEST_PAUSE, LONGEST_PAUSE = 0.001, 1.0
ONE = np.float32(1)


class Piece(NamedTuple):
    """Some columns of a vector, and the file and task that hold them."""

    name: str
    task: int
    columns: range
    offset: int = 0  # values in the file before the first column


Vector = list[Piece]


class Exchange:
    """`owners[worker]` is the task that runs it. `check` raises when waiting has become pointless."""

    def __init__(
        self,
        folder: Location,
        round_: int,
        owners: Sequence[int],
        task: int,
        pool: ThreadPoolExecutor,
        check: Callable[[], None],
    ) -> None:
        self._folder, self._round = folder, round_
        self._owners, self._task = owners, task
        self._pool, self._check = pool, check
        self._alone = set(owners) == {task}
        self._own: dict[str, Held] = {}
        self._writes: list[Future[None]] = []
        self._polling = threading.Lock()
        self.written: list[Location] = []

    def contribute(self, worker: int, contribution: Contribution, extra: float) -> None:
        """Publish a worker's file. `extra` rides behind its summary."""
        values = np.concatenate([contribution.summary, [extra], contribution.update], dtype=np.float32)
        self._publish(f"worker-{worker}", values, turn=len(self._own))

    def summaries(self, size: int) -> tuple[Floats, Floats]:
        """Every worker's summary, (workers, size), and every worker's `extra`."""
        pieces = [Piece(f"worker-{w}", task, range(size + 1)) for w, task in enumerate(self._owners)]
        if len(pieces) > GROUP:
            pieces = [self._bundle(number, group) for number, group in enumerate(in_groups(pieces))]
        table = self._join(pieces).reshape(-1, size + 1)
        return table[:, :size], table[:, size]

    def messages(self) -> tuple[list[Floats], Floats]:
        """Every worker's summary, of any length, and every worker's `extra`. There must be no updates."""
        self._finish_writes()
        names = [f"worker-{worker}" for worker in range(len(self._owners))]
        reads = {name: self._pool.submit(self._read, name) for name in names if name not in self._own}
        files = [reads[name].result() if name in reads else self._own[name][:] for name in names]
        return [values[:-1] for values in files], np.array([values[-1] for values in files])

    def total(self, weights: Floats, summary_size: int, width: int) -> Floats:
        """The weighted sum of all updates."""
        terms = [
            (weight, [Piece(f"worker-{worker}", task, range(width), summary_size + 1)])
            for worker, (task, weight) in enumerate(zip(self._owners, weights, strict=True))
        ]
        while True:
            level = f"sum-of-{len(terms)}"
            terms = [
                (ONE, self._add(f"{level}-{n}", group, width)) for n, group in enumerate(in_groups(terms))
            ]
            if len(terms) == 1:
                return self._join(terms[0][1])

    def _bundle(self, number: int, group: Sequence[Piece]) -> Piece:
        bundle = Piece(f"summaries-{number}", group[0].task, range(sum(len(each.columns) for each in group)))
        if bundle.task == self._task:
            self._publish(bundle.name, self._join(group))
        return bundle

    def _add(self, name: str, terms: Sequence[tuple[np.float32, Vector]], width: int) -> Vector:
        """Share the columns among the tasks that hold the terms, and add up this task's slice."""
        holders = sorted({piece.task for _, vector in terms for piece in vector})
        adders = [holders[part.start] for part in equal_ranges(len(holders), min(len(holders), GROUP, width))]
        slices = zip(adders, equal_ranges(width, len(adders)), strict=True)
        result = [Piece(f"{name}-{task}", task, columns) for task, columns in slices]
        for piece in result:
            if piece.task == self._task:
                reads = [(weight, self._request(_cut(v, piece.columns))) for weight, v in terms if weight]
                total = weighted_sum(((weight, read()) for weight, read in reads), len(piece.columns))
                self._publish(piece.name, total)
        return result

    def _publish(self, name: str, values: Floats, turn: int = 0) -> None:
        self._own[name] = hold(values, turn)
        if not self._alone:
            self._finish_writes()
            self.written.append(self._file(name))
            self._writes.append(self._pool.submit(write_vector, self._file(name), values, durable=False))

    def _finish_writes(self) -> None:
        while self._writes:
            self._writes.pop().result()

    def _join(self, pieces: Sequence[Piece]) -> Floats:
        return self._request(pieces)()

    def _request(self, pieces: Sequence[Piece]) -> Callable[[], Floats]:
        """Start reading the pieces that other tasks hold; the result waits for them and joins all."""
        # Others may be waiting for our file, so a failed write must surface before we wait for them.
        self._finish_writes()
        reads = {piece: self._pool.submit(self._await, piece) for piece in pieces if piece.task != self._task}

        def joined() -> Floats:
            parts = [reads[piece].result() if piece in reads else self._recall(piece) for piece in pieces]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)

        return joined

    def _recall(self, piece: Piece) -> Floats:
        return self._own[piece.name][piece.offset : piece.offset + len(piece.columns)]

    def _await(self, piece: Piece) -> Floats:
        return self._read(piece.name, range(piece.offset, piece.offset + len(piece.columns)))

    def _read(self, name: str, span: range | None = None) -> Floats:
        file = self._file(name)
        try:
            return read_vector(file, span)
        except FileNotFoundError:
            # One poller a task keeps the NameNode's load down.
            with self._polling:
                self._poll(file)
        return read_vector(file, span)

    def _poll(self, file: Location) -> None:
        started = time.monotonic()
        while not file.exists():
            self._check()
            time.sleep(min(max((time.monotonic() - started) / 8, SHORTEST_PAUSE), LONGEST_PAUSE))

    def _file(self, name: str) -> Location:
        return self._folder / f"round-{self._round}-{name}"


def _cut(vector: Vector, wanted: range) -> Vector:
    """The parts of `vector` that lie within `wanted`."""
    parts = []
    for piece in vector:
        if overlap := range(max(piece.columns.start, wanted.start), min(piece.columns.stop, wanted.stop)):
            offset = piece.offset + overlap.start - piece.columns.start
            parts.append(piece._replace(columns=overlap, offset=offset))
    return parts
