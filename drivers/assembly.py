"""From the shards that a job's reducers wrote to a data set of images."""

import json
from math import sqrt
from typing import Any

import xxhash

from howdah.lib.datasets.manifest import SKIPPED_FILE, SPLITS, Dataset, move_shards
from howdah.lib.images.packing import ShardPlan, encoding_for
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.storage import Location


def assemble(draft: Location, plan: ShardPlan, outputs: dict[str, list[Any]]) -> Dataset:
    dataset = gather(draft, plan, outputs)
    dataset.write_manifest()
    return dataset


def gather(draft: Location, plan: ShardPlan, outputs: dict[str, list[Any]]) -> Dataset:
    """Move the job's files into place, and describe them. The manifest is left to be written."""
    work, [classes] = Location.parse(plan.work), outputs["classes"]
    ordered = sorted(outputs["shard"], key=lambda shard: (shard["split"], shard["number"]))
    shards = {split: [shard for shard in ordered if shard["split"] == split] for split in SPLITS}
    content = [
        classes["names"],
        plan.preparation.to_json(),
        [(each["split"], each["digest"]) for each in ordered],
    ]
    mean, deviation = _statistics(shards["train"], plan.preparation)
    dataset = Dataset(
        location=draft,
        kind="images",
        classes=tuple(classes["names"]),
        splits={split: move_shards(shards[split], work, draft / split) for split in SPLITS if shards[split]},
        class_counts={split: tuple(counts) for split, counts in classes["counts"].items()},
        skipped=sum(skipped["count"] for skipped in outputs["skipped"]),
        digest=xxhash.xxh3_128_hexdigest(json.dumps(content).encode()),
        preparation=plan.preparation,
        encoding=encoding_for(plan.preparation),
        mean=mean,
        deviation=deviation,
    )
    if dataset.skipped:
        (work / SKIPPED_FILE).rename(draft / SKIPPED_FILE)
    return dataset


def _statistics(
    shards: list[dict[str, Any]], preparation: ImagePreparation
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Each channel's mean and deviation."""
    count = sum(shard["rows"] for shard in shards) * preparation.height * preparation.width
    sums, squares = (
        [sum(shard["moments"][power][channel] for shard in shards) for channel in range(preparation.channels)]
        for power in range(2)
    )
    spreads = (sqrt(count * square - total**2) / count for total, square in zip(sums, squares, strict=True))
    return tuple(total / count for total in sums), tuple(spreads)
