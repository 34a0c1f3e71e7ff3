"""Write one shard of a data set as a TFRecord file."""

import secrets

from howdah.lib.datasets.manifest import Dataset, Shard
from howdah.lib.datasets.shards import load_shard
from howdah.lib.records.export import record_of
from howdah.lib.storage import Location


def export_shard(dataset: Dataset, shard: Shard, work: Location) -> str:
    """Return the file's name, which is new, so that two attempts at one task cannot clash."""
    loaded, target = load_shard(dataset, shard), work / f"records-{secrets.token_hex(8)}"
    with target.writing() as file:
        for path, label, image in zip(loaded.paths, loaded.labels.tolist(), loaded.images, strict=True):
            file.write(record_of(path, label, dataset.classes[label], image, dataset.preparation))
    return target.name
