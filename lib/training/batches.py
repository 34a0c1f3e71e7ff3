"""A worker's batch of images at a step, augmented and standardised."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from howdah.lib.arrays import Floats, Integers
from howdah.lib.datasets.manifest import Dataset, Shard
from howdah.lib.datasets.shards import ImageShard, load_shard
from howdah.lib.images.scaling import standardise
from howdah.lib.training.augmentation import Places, random_places, taken_from
from howdah.lib.training.dealing import CACHED_SHARDS, MIRRORING, SHIFTS, Dealing
from howdah.lib.training.plan import Plan


class BatchSource(Protocol):
    def get(self, worker: int, step: int) -> tuple[Any, np.ndarray]: ...


class HostImages:
    def __init__(self, dataset: Dataset, load: Callable[[Shard], ImageShard]) -> None:
        self._dataset, self._load = dataset, load

    def batch(self, parts: Sequence[tuple[Shard, Integers]], places: Places | None) -> Floats:
        """Those rows of those shards, standardised."""
        pixels = np.concatenate([self._load(shard).pixels(rows) for shard, rows in parts])
        moved = taken_from(pixels, places) if places else pixels
        return standardise(moved, self._dataset.mean, self._dataset.deviation)


class Batches:
    def __init__(self, dataset: Dataset, plan: Plan) -> None:
        self._dataset, self._plan = dataset, plan
        self._shards = dataset.splits["train"]
        self._dealing = Dealing([shard.rows for shard in self._shards], plan.seed, plan.workers, plan.batch)
        self._load = lru_cache(CACHED_SHARDS)(self._read)
        self._row_order = lru_cache(CACHED_SHARDS)(self._shuffle_rows)
        self._images: Any = HostImages(dataset, self._load)
        if plan.device != "cpu":
            from howdah.lib.training.device import DeviceImages, claim_device  # drivers do without PyTorch

            self._images = DeviceImages(dataset, self._load, claim_device(plan.device, plan.precision))

    def get(self, worker: int, step: int) -> tuple[Any, Integers]:
        """Standardised images (batch, H, W, C), on the plan's device; and their labels."""
        parts, labels, mirrors = [], [], []
        for epoch, index, span in self._dealing.spans(worker, range(step, step + 1)):
            shard, (rows, mirrored) = self._shards[index], self._row_order(epoch, index)
            parts.append((shard, rows[span]))
            labels.append(self._load(shard).labels[rows[span]])
            mirrors.append(mirrored[span] & (self._plan.augment == "mirror"))
        places = None
        if self._plan.augment != "none":
            random = self._dealing.random(SHIFTS, worker, step)
            places = random_places(self._dataset.preparation.shape, np.concatenate(mirrors), random)
        return self._images.batch(parts, places), np.concatenate(labels)

    def _read(self, shard: Shard) -> ImageShard:
        return load_shard(self._dataset, shard)

    def _shuffle_rows(self, epoch: int, index: int) -> tuple[Integers, NDArray[np.bool_]]:
        rows = self._dealing.row_order(epoch, index)
        # An image alternates with its mirror from epoch to epoch, which beats a fresh coin each time.
        first = self._dealing.random(MIRRORING, index).integers(2, size=len(rows))
        return rows, (first[rows] + epoch) % 2 == 1
