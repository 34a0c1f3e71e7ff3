"""Peak memory of `howdah train` on a data set that just fills a task's cache, and on ten times as much.

    python benchmarks/training_memory.py PACKED

The larger sets are made by linking PACKED's first training shard many times over. Both runs take the same
steps, with 32 workers in one task, so that both read more shards than the cache holds.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from measuring import measure

from howdah.lib.datasets.manifest import Dataset, Shard
from howdah.lib.storage import Location
from howdah.lib.training.dealing import CACHED_SHARDS

WORKERS, BATCH, STEPS = 32, 32, 4


def repeated(dataset: Dataset, shards: int, folder: Path) -> Dataset:
    first = dataset.splits["train"][0]
    folder.mkdir()
    for number in range(shards):
        (folder / f"{number}.parquet").symlink_to(str(dataset.location / first.name))
    train = tuple(Shard(f"{number}.parquet", first.rows) for number in range(shards))
    grown = replace(dataset, location=Location.parse(folder), splits={"train": train})
    grown.write_manifest()
    return grown


def main() -> None:
    dataset = Dataset.open(Location.parse(sys.argv[1]))
    print("| Images | Driver, MB | Task, MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for shards in (CACHED_SHARDS, 10 * CACHED_SHARDS):
            data = repeated(dataset, shards, Path(scratch, f"data-{shards}"))
            epochs = WORKERS * BATCH * STEPS / data.rows("train")
            options = f"--workers={WORKERS}", f"--batch={BATCH}", f"--epochs={epochs}", "--threads=2"
            run = measure("train", data.location, Path(scratch, f"run-{shards}"), *options)
            print(f"| {data.rows('train'):,} | {run.driver_mb:.0f} | {run.task_mb:.0f} |", flush=True)


if __name__ == "__main__":
    main()
