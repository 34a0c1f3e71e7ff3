"""A worker's batch of images at a step, augmented and standardised."""

from functools import lru_cache, partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from howdah.lib.arrays import Floats, Integers
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.datasets.shards import load_shard
from howdah.lib.images.scaling import standardise
from howdah.lib.training.augmentation import augment
from howdah.lib.training.dealing import CACHED_SHARDS, MIRRORING, SHIFTS, Dealing
from howdah.lib.training.plan import Plan


class BatchSource(Protocol):
    def get(self, worker: int, step: int) -> tuple[Floats, np.ndarray]: ...


class Batches:
    def __init__(self, dataset: Dataset, plan: Plan) -> None:
        self._dataset, self._plan = dataset, plan
        self._shards = dataset.splits["train"]
        self._dealing = Dealing([shard.rows for shard in self._shards], plan.seed, plan.workers, plan.batch)
        self._load = lru_cache(CACHED_SHARDS)(partial(load_shard, dataset))
        self._row_order = lru_cache(CACHED_SHARDS)(self._shuffle_rows)

    def get(self, worker: int, step: int) -> tuple[Floats, Integers]:
        """Standardised images (batch, H, W, C), and their labels."""
        parts = []
        for epoch, index, span in self._dealing.spans(worker, range(step, step + 1)):
            shard = self._load(self._shards[index])
            rows, mirrored = self._row_order(epoch, index)
            parts.append((shard.pixels(rows[span]), shard.labels[rows[span]], mirrored[span]))
        pixels, labels, mirrored = map(np.concatenate, zip(*parts, strict=True))
        if self._plan.augment != "none":
            mirrored &= self._plan.augment == "mirror"
            pixels = augment(pixels, mirrored, self._dealing.random(SHIFTS, worker, step))
        return standardise(pixels, self._dataset.mean, self._dataset.deviation), labels

    def _shuffle_rows(self, epoch: int, index: int) -> tuple[Integers, NDArray[np.bool_]]:
        rows = self._dealing.row_order(epoch, index)
        # An image alternates with its mirror from epoch to epoch, which beats a fresh coin each time.
        first = self._dealing.random(MIRRORING, index).integers(2, size=len(rows))
        return rows, (first[rows] + epoch) % 2 == 1
