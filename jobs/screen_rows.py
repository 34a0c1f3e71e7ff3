"""The job that writes the data set of `howdah screen`."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from howdah.jobs.base import IMAGE_PLUGINS, HowdahJob
from howdah.lib.datasets.spills import Spill, SpillWriter
from howdah.lib.images.packing import ShardPlan
from howdah.lib.screening.exchange import ScreenPlan
from howdah.lib.storage import Location
from howdah.mappers.screen import PieceReader
from howdah.mappers.screen_rows import spill_batch
from howdah.reducers.pack_images import write_shards


class ScreenRowsJob(HowdahJob):
    """Apply the verdicts, then shuffle and shard as `pack` does.

    The settings are `plan`, a `ScreenPlan`, and `sets`: a `ShardPlan` for the whole images that pass and,
    unless those are the output, one for the masked images, tiles or edge maps.

    In:       pieces of shards, as for `ScreenJob`.
    Shuffle:  [set, reducer number] → the name of each map task's spill.
    Out:      [set, "shard"] → a summary of each; [set, "classes"] → names and counts.
    """

    PRELOAD = IMAGE_PLUGINS

    @cached_property
    def sets(self) -> list[ShardPlan]:
        return [ShardPlan.from_json(each) for each in self.settings["sets"]]

    def mapper_init(self) -> None:
        self.plan = ScreenPlan.from_json(self.settings["plan"])
        self.reader = PieceReader(self.plan.dataset)
        self.spills = [SpillWriter(each.seed) for each in self.sets]

    def mapper(self, _: None, piece: dict[str, Any]) -> None:
        for batch in self.reader.batches(piece):
            spill_batch(batch, self.plan, *self.spills)
            self.advance(len(batch.rows))

    def mapper_final(self) -> Iterator[tuple[Any, Any]]:
        for number, (writer, plan) in enumerate(zip(self.spills, self.sets, strict=True)):
            spill = writer.finish(Location.parse(plan.work))
            for reducer in range(plan.reducers):
                yield (number, reducer), spill

    def reducer(self, key: list[int], values: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
        number, reducer = key
        spills = [Spill(*value) for value in values]
        for kind, summary in write_shards(reducer, spills, self.sets[number], every_class=True):
            yield (number, kind), summary


if __name__ == "__main__":
    ScreenRowsJob.run()
