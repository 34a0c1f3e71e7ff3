"""Top up the rare classes of a training split."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from howdah.jobs.base import IMAGE_PLUGINS, HowdahJob
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.datasets.spills import Spill, SpillWriter
from howdah.lib.images.packing import ShardPlan
from howdah.lib.storage import Location
from howdah.mappers.top_up import spill_copies
from howdah.reducers.pack_images import write_shards


class TopUpJob(HowdahJob):
    """Settings: `data`, `draft` (the new data set), `factors` by class, and `plan`, a `ShardPlan`.

    In:       [split, shard number]. A held-out shard is copied as it is.
    Shuffle:  reducer number → the name of each map task's spill.
    Out:      "shard" → a summary of each training shard; "classes" → names and counts.
    """

    PRELOAD = IMAGE_PLUGINS

    @cached_property
    def plan(self) -> ShardPlan:
        return ShardPlan.from_json(self.settings["plan"])

    def mapper_init(self) -> None:
        self.dataset, self.spill = Dataset.open(self.place("data")), SpillWriter(self.plan.seed)

    def mapper(self, _: None, order: list[Any]) -> None:
        split, number = order
        shard = self.dataset.splits[split][number]
        if split == "train":
            spill_copies(self.dataset, number, self.settings["factors"], self.plan.seed, self.spill)
        else:
            with suppress(FileExistsError):  # another attempt at this task got there first
                (self.dataset.location / shard.name).copy_to(self.place("draft") / shard.name)
        self.advance(shard.rows)

    def mapper_final(self) -> Iterator[tuple[int, Spill]]:
        spill = self.spill.finish(Location.parse(self.plan.work))
        for reducer in range(self.plan.reducers):
            yield reducer, spill

    def reducer(self, number: int, spills: Iterator[Any]) -> Iterator[tuple[str, Any]]:
        yield from write_shards(number, [Spill(*each) for each in spills], self.plan, every_class=True)


if __name__ == "__main__":
    TopUpJob.run()
