"""A data set's rows by number: split by split, shard by shard. The training rows come first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from howdah.lib.arrays import Integers
from howdah.lib.datasets.manifest import SPLITS, Dataset, Shard
from howdah.lib.datasets.shards import load_names


class Placed(NamedTuple):
    split: str
    shard: Shard
    first: int  # the number of its first row


class Name(NamedTuple):
    path: str
    class_name: str
    split: str


def placed_shards(dataset: Dataset) -> Iterator[Placed]:
    first = 0
    for split in SPLITS:
        for shard in dataset.splits.get(split, ()):
            yield Placed(split, shard, first)
            first += shard.rows


def shards_with(dataset: Dataset, numbers: Integers) -> Iterator[tuple[Placed, Integers]]:
    """Each shard that holds some of these rising numbers, with their rows in it."""
    for placed in placed_shards(dataset):
        start, stop = np.searchsorted(numbers, [placed.first, placed.first + placed.shard.rows])
        if start < stop:
            yield placed, numbers[start:stop] - placed.first


def names_of(dataset: Dataset, numbers: Integers) -> Iterator[Name]:
    """For rising numbers."""
    for placed, rows in shards_with(dataset, numbers):
        table = load_names(dataset, placed.shard)
        paths, classes = (column.to_pylist() for column in table.columns)
        yield from (Name(paths[row], classes[row], placed.split) for row in rows)
