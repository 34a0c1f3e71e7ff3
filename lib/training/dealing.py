"""Which rows a worker sees at a step: a function of (seed, worker, step), with no state to save.

Each epoch orders the shards afresh, and the rows within each, and cuts that order into one equal
share for each worker. So a worker reads one shard at a time, and no row belongs to a worker that may be sick.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from howdah.lib.arrays import Integers

CACHED_SHARDS = 9  # one for each of eight workers that share a task, and one for crossing over
SHARD_ORDER, ROW_ORDER, MIRRORING, SHIFTS, NOISE = range(5)  # independent streams of randomness


@dataclass(frozen=True)
class Dealing:
    shard_rows: Sequence[int]
    seed: int
    workers: int
    batch: int

    def spans(self, worker: int, steps: range) -> Iterator[tuple[int, int, slice]]:
        """The batches of `steps`, end to end, as (epoch, shard, places in that shard's `row_order`)."""
        rows = sum(self.shard_rows)
        share = max(rows // self.workers, 1)
        done, end = steps.start * self.batch, steps.stop * self.batch
        while done < end:
            epoch, offset = divmod(done, share)
            place = (worker * share + offset) % rows
            for index in self.random(SHARD_ORDER, epoch).permutation(len(self.shard_rows)):
                if place < self.shard_rows[index]:
                    break
                place -= self.shard_rows[index]
            count = min(end - done, share - offset, self.shard_rows[index] - place)
            yield epoch, int(index), slice(place, place + count)
            done += count

    def row_order(self, epoch: int, index: int) -> Integers:
        return self.random(ROW_ORDER, epoch, index).permutation(self.shard_rows[index])

    def random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])
