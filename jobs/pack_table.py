"""The last job behind `howdah pack table`."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from howdah.jobs.base import HowdahJob
from howdah.lib.tables.packing import Share, TablePlan
from howdah.mappers.pack_table import spill_share
from howdah.reducers.pack_table import write_shards


class PackTableJob(HowdahJob):
    """Split, shuffle, encode and shard a table. The settings are a `TablePlan`.

    In:       a `Share`.
    Shuffle:  reducer number → each map task's spill; "losses" → its counts of rows that lack something.
    Out:      "shard" → a summary of each; "preparation" → it, and what was left out; "losses" → as above.
    """

    @cached_property
    def plan(self) -> TablePlan:
        return TablePlan.from_json(self.settings)

    def mapper(self, _: None, share: list[Any]) -> Iterator[tuple[Any, Any]]:
        spill, losses = spill_share(Share(*share), self.plan, self.advance)
        yield "losses", losses
        for reducer in range(self.plan.reducers):
            yield reducer, spill

    def reducer(self, key: int | str, values: Iterator[Any]) -> Iterator[tuple[str, Any]]:
        if isinstance(key, int):
            yield from write_shards(key, list(values), self.plan, self.advance)
        else:
            yield from ((key, value) for value in values)


if __name__ == "__main__":
    PackTableJob.run()
