"""Mini-batches of rows, dealt as images are, and read through a bounded cache of shards."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.datasets.manifest import Shard
from howdah.lib.tables.dataset import TableDataset, load_rows
from howdah.lib.training.dealing import CACHED_SHARDS, Dealing

Load = Callable[[Shard], tuple[Floats, Floats]]  # inputs and targets
Batches = Callable[[int, range], Iterable[tuple[Floats, Floats]]]  # of a worker, for some steps

CACHE_BYTES = 256 << 20
GATHERED_VALUES = 1 << 17  # for several steps at once, since one step takes less time than finding its rows


def shard_bytes(shards: Sequence[Shard], width: int) -> int:
    """Of the largest, once it is loaded."""
    return 4 * (width + 1) * max(shard.rows for shard in shards)


class RowBatches:
    """Inputs (batch, width) and targets (batch,), as a function of (seed, worker, step)."""

    def __init__(
        self, shards: Sequence[Shard], width: int, load: Load, seed: int, workers: int, batch: int
    ) -> None:
        self._shards = shards
        self.dealing = Dealing([shard.rows for shard in shards], seed, workers, batch)
        self._steps_at_once = max(GATHERED_VALUES // (batch * width), 1)
        self._load = lru_cache(max(CACHE_BYTES // shard_bytes(shards, width), 1))(load)
        self._row_order = lru_cache(CACHED_SHARDS)(self.dealing.row_order)

    def get(self, worker: int, step: int) -> tuple[Floats, Floats]:
        return self._gather(worker, range(step, step + 1))

    def each(self, worker: int, steps: range) -> Iterator[tuple[Floats, Floats]]:
        """What `get` gives for each of `steps`, but faster."""
        for start in range(0, len(steps), self._steps_at_once):
            some = steps[start : start + self._steps_at_once]
            inputs, targets = self._gather(worker, some)
            shape = len(some), self.dealing.batch
            yield from zip(inputs.reshape(*shape, -1), targets.reshape(shape), strict=True)

    def _gather(self, worker: int, steps: range) -> tuple[Floats, Floats]:
        inputs, targets = [], []
        for epoch, index, span in self.dealing.spans(worker, steps):
            (all_inputs, all_targets), rows = self._load(self._shards[index]), self._row_order(epoch, index)
            inputs.append(all_inputs.take(rows[span], axis=0))
            targets.append(all_targets[rows[span]])
        return np.concatenate(inputs), np.concatenate(targets)


class TableBatches(RowBatches):
    def __init__(self, dataset: TableDataset, seed: int, workers: int, batch: int) -> None:
        shards, width = dataset.splits["train"], dataset.preparation.width
        super().__init__(shards, width, partial(load_rows, dataset), seed, workers, batch)
