"""Denoise images, find their edges, and leave the moments of their blocks on the store, class by class."""

import secrets
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_128_digest

from howdah.lib.arrays import Integers
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.datasets.numbering import placed_shards
from howdah.lib.datasets.shards import ImageShard, load_shard
from howdah.lib.screening.blocks import batch_length, block_moments, filtered
from howdah.lib.screening.exchange import FINGERPRINT, IMAGE, ScreenPlan, Segment

FILE_BYTES = 64 << 20


class Batch(NamedTuple):
    split: str
    shard: ImageShard
    rows: Integers
    numbers: Integers  # in the whole data set


class PieceReader:
    def __init__(self, dataset: Dataset) -> None:
        self._places = {placed.shard.name: placed for placed in placed_shards(dataset)}
        self._load = lru_cache(1)(partial(load_shard, dataset))
        self._step = batch_length(dataset.preparation)

    def batches(self, piece: dict[str, Any]) -> Iterator[Batch]:
        split, shard, first = self._places[piece["shard"][0]]
        for start in range(piece["start"], piece["stop"], self._step):
            rows = np.arange(start, min(start + self._step, piece["stop"]))
            yield Batch(split, self._load(shard), rows, first + rows)


class MomentWriter:
    """Gathers a task's results, so that a class is one range of each of a few files."""

    def __init__(self, plan: ScreenPlan) -> None:
        self._plan = plan
        self._clear()

    def _clear(self) -> None:
        self._fingerprints = bytearray()
        self._classes: dict[int, tuple[bytearray, bytearray]] = defaultdict(
            lambda: (bytearray(), bytearray())
        )
        self._size = 0

    @property
    def is_full(self) -> bool:
        return self._size + len(self._fingerprints) >= FILE_BYTES

    def add(self, batch: Batch) -> None:
        pixels, options = batch.shard.pixels(batch.rows), self._plan.options
        hashes = (xxh3_128_digest(image.data) for image in pixels)
        self._fingerprints += np.array(list(zip(hashes, batch.numbers, strict=True)), FINGERPRINT).tobytes()
        if batch.split != "train":
            return
        _, edges, peaks = filtered(pixels, options)
        moments, labels = block_moments(edges, options.side), batch.shard.labels[batch.rows]
        images = np.array(list(zip(batch.numbers, peaks, strict=True)), IMAGE)
        for label in np.unique(labels).tolist():
            stored_images, stored_moments = self._classes[label]
            stored_images += images[labels == label].tobytes()
            stored_moments += moments[labels == label].tobytes()
        self._size += moments.nbytes

    def flush(self) -> Iterator[tuple[int | str, Any]]:
        """Write under a new name, so that two attempts at a task cannot clash, and say what lies where."""
        name, offset = f"moments-{secrets.token_hex(8)}", len(self._fingerprints)
        parts = (part for pair in self._classes.values() for part in pair)
        (self._plan.folder / name).write(self._fingerprints, *parts)
        yield "duplicates", (name, offset)
        for label, (images, moments) in self._classes.items():
            edged = int(np.count_nonzero(np.frombuffer(moments, np.float32)[1::2]))
            numbers = np.frombuffer(images, IMAGE)["number"]
            yield label, Segment(int(numbers[0]), name, offset, len(numbers), edged)
            offset += len(images) + len(moments)
        self._clear()
