"""A validation split for a data set that has none."""

from collections import defaultdict
from dataclasses import replace

from howdah.lib.datasets.manifest import Dataset, Shard
from howdah.lib.datasets.shards import load_shard, write_shard
from howdah.lib.storage import Location

EVERY, FIRST = 10, 3  # a class's fourth image validates, and every tenth after it


def write_with_validation(dataset: Dataset, folder: Location) -> None:
    """A new data set of the training images alone, in two splits. It holds one shard at a time."""
    classes, shards = dataset.classes, defaultdict(list)
    counts = {split: [0] * len(classes) for split in ("train", "validation")}
    for number, shard in enumerate(dataset.splits["train"]):
        loaded, rows = load_shard(dataset, shard), defaultdict(list)
        for row, label in enumerate(loaded.labels):
            split = "validation" if sum(each[label] for each in counts.values()) % EVERY == FIRST else "train"
            counts[split][label] += 1
            rows[split].append(row)
        for split, own in rows.items():
            (folder / split).make_folder()
            shards[split].append(Shard(f"{split}/part-{number:05}.parquet", len(own)))
            images = [bytes(loaded.images[row]) for row in own]
            with (folder / shards[split][-1].name).writing() as file:
                write_shard(
                    file, [loaded.paths[row] for row in own], loaded.labels[own].tolist(), images, classes
                )
    splits = {split: tuple(own) for split, own in shards.items()}
    class_counts = {split: tuple(counts[split]) for split in splits}
    replace(dataset, location=folder, splits=splits, class_counts=class_counts).write_manifest()
