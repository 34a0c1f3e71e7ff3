"""The job behind `howdah predict` and `howdah evaluate`, for packed windows."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from howdah.jobs.score_activity import ScoreLogJob
from howdah.lib.activity.dataset import ActivityDataset
from howdah.lib.datasets.manifest import Shard
from howdah.mappers.score_activity import score_shard
from howdah.reducers.score_activity import gather_scored


class ScoreWindowsJob(ScoreLogJob):
    """Score shuffled windows, and put each person's back in order. The setting `data` is the data set.

    In:       a list of `Shard`s.
    Shuffle:  person → each window's answer and label.
    Out:      "person" → a confusion table, or blocks of answers.
    """

    @cached_property
    def dataset(self) -> ActivityDataset:
        return ActivityDataset.open(self.place("data"))

    def mapper(self, _: None, shards: list[Any]) -> Iterator[tuple[Any, Any]]:
        for shard in shards:
            yield from score_shard(
                self.dataset, Shard(*shard), self.model, self.settings["cutting"]["activities"]
            )
            self.advance()

    def reducer(self, key: str | int, values: Iterable[Any]) -> Iterator[tuple[str, Any]]:
        yield "person", {"person": key, **self.record(gather_scored(values), self.dataset.classes)}


if __name__ == "__main__":
    ScoreWindowsJob.run()
