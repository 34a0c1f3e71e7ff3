"""The job behind `howdah pack images`."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from howdah.jobs.base import IMAGE_PLUGINS, HowdahJob
from howdah.lib.datasets.spills import Spill, SpillWriter
from howdah.lib.images.files import ImageFile
from howdah.lib.images.packing import PackPlan
from howdah.lib.storage import Location
from howdah.mappers.pack_images import spill_batch


class PackImagesJob(HowdahJob):
    """Decode, shuffle, split and shard images. The settings are a `PackPlan`.

    In:       batches of `ImageFile`.
    Shuffle:  reducer number → the name of each map task's spill; "skipped" → (path, reason).
    Out:      "shard" → a summary of each; "classes" → names and counts; "skipped" → a count and examples.
    """

    PRELOAD = ("howdah.reducers.pack_images", *IMAGE_PLUGINS)

    @cached_property
    def plan(self) -> PackPlan:
        return PackPlan.from_json(self.settings)

    def mapper_init(self) -> None:
        self.spill = SpillWriter(self.plan.seed)

    def mapper(self, _: None, batch: list[Any]) -> Iterator[tuple[Any, Any]]:
        for skipped in spill_batch([ImageFile(*file) for file in batch], self.spill, self.plan):
            yield "skipped", skipped
        self.advance(len(batch))

    def mapper_final(self) -> Iterator[tuple[Any, Any]]:
        spill = self.spill.finish(Location.parse(self.plan.work))
        for reducer in range(self.plan.reducers):
            yield reducer, spill

    def reducer(self, key: int | str, values: Iterator[Any]) -> Iterator[tuple[str, Any]]:
        from howdah.reducers.pack_images import write_shards, write_skipped  # mappers need no pyarrow

        if isinstance(key, int):
            yield from write_shards(key, [Spill(*value) for value in values], self.plan)
        else:
            yield "skipped", write_skipped(values, Location.parse(self.plan.work))


if __name__ == "__main__":
    PackImagesJob.run()
