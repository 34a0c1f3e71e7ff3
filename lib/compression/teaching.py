"""Distillation: the original's answers for the training images, kept beside each shard's labels."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from howdah.lib.datasets.manifest import Dataset, Shard
from howdah.lib.datasets.shards import ImageShard
from howdah.lib.rounds.vector_file import read_vector, write_vector
from howdah.lib.storage import Location
from howdah.lib.training.batches import Batches
from howdah.lib.training.plan import Plan


def write_lessons(predictions: Location, dataset: Dataset, folder: Location) -> None:
    """From `predict`'s rows for the training split, a file of (rows, classes) shares for each shard."""

    def rows() -> Iterator[dict[str, Any]]:
        for name in sorted(entry.name for entry in predictions.list() if entry.name.endswith(".parquet")):
            with (predictions / name).open() as file:
                yield from (row for batch in pq.ParquetFile(file).iter_batches() for row in batch.to_pylist())

    answers, labels = rows(), {name: label for label, name in enumerate(dataset.classes)}
    for number, shard in enumerate(dataset.splits["train"]):
        shares = np.zeros((shard.rows, len(labels)), np.float32)
        for own, row in zip(shares, islice(answers, shard.rows), strict=True):
            for column in (name for name in row if name.startswith("class")):
                own[labels[row[column]]] = row[column.replace("class", "probability")]
        write_vector(folder / str(number), (shares / shares.sum(axis=1, keepdims=True)).ravel())


class TaughtBatches(Batches):
    """Its targets are each class's share: `share` of the original's answer, and the rest of the label."""

    def __init__(self, dataset: Dataset, plan: Plan, lessons: Location, share: float) -> None:
        super().__init__(dataset, plan)
        self._lessons, self._share = lessons, share

    def _read(self, shard: Shard) -> ImageShard:
        images = super()._read(shard)
        answers = read_vector(self._lessons / str(self._shards.index(shard)))
        targets = self._share * answers.reshape(shard.rows, -1)
        targets[np.arange(shard.rows), images.labels] += 1 - self._share
        return replace(images, labels=targets)  # type: ignore[arg-type]
