"""What a raw source would pack into, from its listing and a sample of its images."""

import tempfile
from math import ceil, prod

from howdah.lib.datasets.manifest import Dataset, Shard
from howdah.lib.datasets.splitting import SHARD_BYTES
from howdah.lib.errors import HowdahError
from howdah.lib.images.choosing import choose_preparation
from howdah.lib.images.packing import encoding_for
from howdah.lib.images.preparation import ImageOptions
from howdah.lib.images.sources import listed
from howdah.lib.storage import Location

TRAINING_SHARE = 0.8  # of a source with no splits of its own


def forecast_dataset(source: Location, options: ImageOptions) -> tuple[Dataset, int]:
    """A manifest with no files behind it, and about how many bytes the files would take."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        listed(source, Location.parse(scratch), options) as listing,
    ):
        if len(listing.classes) < 2:
            raise HowdahError(f"{source} has fewer than two classes; give a folder for each class.")
        preparation = choose_preparation(listing, options)
        raw, encoding = prod(preparation.shape), encoding_for(preparation)
        stored = training = 0.0
        for file in (file for file in listing if file.label):
            stored += raw if encoding == "raw" else min(raw, file.size)
            training += file.split == "train" if len(listing.splits) > 1 else TRAINING_SHARE
    count = ceil(stored / SHARD_BYTES)
    shards = tuple(Shard("", (max(round(training), 1) + number) // count) for number in range(count))
    neutral = (1.0,) * preparation.channels
    dataset = Dataset(
        location=source,
        kind="images",
        classes=tuple(listing.classes),
        splits={"train": shards},
        class_counts={},
        skipped=0,
        digest="",
        preparation=preparation,
        encoding=encoding,
        mean=neutral,
        deviation=neutral,
    )
    return dataset, int(stored)
