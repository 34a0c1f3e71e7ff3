"""Scores individuals on all the rows of a split, or on one share of them, in bounded memory."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from howdah.lib.arrays import Floats, equal_ranges
from howdah.lib.datasets.manifest import Shard
from howdah.lib.dense.net import DenseNet
from howdah.lib.evolution.fitness import ROW_BLOCK, error_sums
from howdah.lib.evolution.operators import Fitness
from howdah.lib.tables.dataset import TableDataset, load_rows

KEPT_BYTES = 256 << 20  # of prepared rows, in a task


def row_bytes(dataset: TableDataset) -> int:
    """Of the rows that evolution reads, once they are prepared."""
    return 4 * (dataset.preparation.width + 1) * (dataset.rows("train") + dataset.rows("validation"))


def share_of(shards: Sequence[Shard], share: int, shares: int) -> Iterator[tuple[Shard, slice]]:
    """Shares are cut between the blocks that fitness is summed in, so their sums add up exactly."""
    blocks = [-(-shard.rows // ROW_BLOCK) for shard in shards]
    wanted, passed = equal_ranges(sum(blocks), shares)[share], 0
    for shard, count in zip(shards, blocks, strict=True):
        start, stop = max(wanted.start - passed, 0), min(wanted.stop - passed, count)
        if start < stop:
            yield shard, slice(start * ROW_BLOCK, stop * ROW_BLOCK)
        passed += count


class RowScorer:
    """Keeps the shards that it meets first. Keeping the latest would keep none that a scan needs next."""

    def __init__(self, dataset: TableDataset, net: DenseNet) -> None:
        self._dataset, self._net = dataset, net
        self._kept: dict[Shard, tuple[Floats, Floats]] = {}
        self._room = KEPT_BYTES

    def sums(
        self, individuals: Floats, split: str, tick: Callable[[], None], share: int = 0, shares: int = 1
    ) -> tuple[Fitness, int]:
        """Each individual's summed loss, and the number of rows."""
        sums, count = np.zeros(len(individuals)), 0
        for shard, rows in share_of(self._dataset.splits.get(split, ()), share, shares):
            tick()
            inputs, targets = (values[rows] for values in self._load(shard))
            sums += self.batch_sums(individuals, inputs, targets)
            count += len(targets)
        return sums, count

    def batch_sums(self, individuals: Floats, inputs: Floats, targets: Floats) -> Fitness:
        return error_sums(self._net, individuals, inputs, targets, bool(self._dataset.preparation.classes))

    def _load(self, shard: Shard) -> tuple[Floats, Floats]:
        if shard in self._kept:
            return self._kept[shard]
        loaded = load_rows(self._dataset, shard)
        if (size := sum(values.nbytes for values in loaded)) <= self._room:
            self._kept[shard], self._room = loaded, self._room - size
        return loaded


def mean_loss(sums: Fitness, count: int) -> Fitness:
    return sums / count if count else np.full_like(sums, np.nan)
