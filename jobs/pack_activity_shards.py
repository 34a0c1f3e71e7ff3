"""The second job behind `howdah pack activity`."""

from collections.abc import Iterator
from typing import Any

from howdah.jobs.base import HowdahJob
from howdah.lib.activity.packing import ShardPlan
from howdah.lib.threads import mapped
from howdah.mappers.pack_activity import store_shard


class WindowShardsJob(HowdahJob):
    """Write shuffled windows. The settings are `plan`, a `ShardPlan`, and `threads`.

    In:   a list of shards, each as its split and its number.
    Out:  "shard" → a summary of each. There is no shuffle.
    """

    def mapper(self, _: None, shards: list[Any]) -> Iterator[tuple[str, Any]]:
        plan = ShardPlan.from_json(self.settings["plan"])
        for summary in mapped(
            lambda each: store_shard(plan, *each), plan.rows_of(shards), self.settings.get("threads", 1)
        ):
            self.advance(summary["rows"])
            yield "shard", summary


if __name__ == "__main__":
    WindowShardsJob.run()
