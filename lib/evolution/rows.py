"""Scores individuals on all the rows of a split, or on one share of them, in bounded memory."""

from collections.abc import Callable

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.datasets.manifest import Shard
from howdah.lib.dense.net import DenseNet
from howdah.lib.evolution.fitness import error_sums
from howdah.lib.evolution.operators import Fitness
from howdah.lib.evolution.shares import KEPT_BYTES, share_of
from howdah.lib.tables.dataset import TableDataset, load_rows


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
