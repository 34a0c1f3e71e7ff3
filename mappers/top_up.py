"""Repeat the rare classes' images of one training shard."""

from collections.abc import Sequence

import numpy as np

from howdah.lib.datasets.manifest import Dataset
from howdah.lib.datasets.shards import load_shard
from howdah.lib.datasets.spills import SpillWriter
from howdah.lib.datasets.splitting import TRAIN
from howdah.lib.images.decoding import Pixels
from howdah.lib.images.packing import PackedImage, encoded, moments_of
from howdah.lib.transfer.balance import copies_of
from howdah.lib.transfer.distortion import distorted


def spill_copies(
    dataset: Dataset, number: int, factors: Sequence[float], seed: int, spill: SpillWriter
) -> None:
    """Half of every class's rows are distorted, the commonest's too.

    Were only the added rows distorted, a net would learn that blur and noise mean a rare class.
    """
    shard = load_shard(dataset, dataset.splits["train"][number])
    random = np.random.default_rng([seed, number])
    turns = random.integers(2, size=len(factors))  # by class: odd when its next row is to be distorted
    for row, copies in enumerate(copies_of(shard.labels, factors, random)):
        label, [original] = int(shard.labels[row]), shard.pixels(np.array([row]))
        for copy in range(copies):
            turns[label] += 1
            pixels = distorted(original, random) if turns[label] % 2 else original
            image = _stored(pixels, dataset) if turns[label] % 2 else bytes(shard.images[row])
            payload = PackedImage(shard.paths[row].encode(), moments_of(pixels), image).to_payload()
            key = f"{number} {row} {copy}".encode()  # by content, the shuffle would keep repeats together
            spill.add(TRAIN, label, key, key, payload)


def _stored(pixels: Pixels, dataset: Dataset) -> bytes:
    return pixels.tobytes() if dataset.encoding == "raw" else encoded(pixels, lossy=True)
