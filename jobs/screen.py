"""The job behind `howdah screen`."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from howdah.jobs.base import IMAGE_PLUGINS, HowdahJob
from howdah.lib.screening.exchange import ScreenPlan, Segment
from howdah.mappers.screen import MomentWriter, PieceReader
from howdah.reducers.screen import report_duplicates, screen_class


class ScreenJob(HowdahJob):
    """Filter images in mappers, and screen each class's blocks in a reducer. Settings: a `ScreenPlan`.

    In:       {"shard": [name, rows], "start": row, "stop": row}, in rising order within a task.
    Shuffle:  label → a `Segment` of a file of moments; "duplicates" → a file of the images' hashes.
    Out:      label → its number of images, with a `ClassVerdict` on the store; "duplicates" → their counts.
    """

    PRELOAD = IMAGE_PLUGINS

    @cached_property
    def plan(self) -> ScreenPlan:
        return ScreenPlan.from_json(self.settings)

    def mapper_init(self) -> None:
        self.reader, self.writer = PieceReader(self.plan.dataset), MomentWriter(self.plan)

    def mapper(self, _: None, piece: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
        for batch in self.reader.batches(piece):
            if self.writer.is_full:
                yield from self.writer.flush()
            self.writer.add(batch)
            self.advance(len(batch.rows))

    def mapper_final(self) -> Iterator[tuple[Any, Any]]:
        yield from self.writer.flush()

    def reducer(self, key: int | str, values: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
        if isinstance(key, int):
            yield key, screen_class(key, (Segment(*value) for value in values), self.plan)
        else:
            yield key, report_duplicates(values, self.plan)


if __name__ == "__main__":
    ScreenJob.run()
