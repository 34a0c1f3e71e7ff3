"""The job that `howdah pack table` adds to split by group or by time."""

from collections.abc import Iterator
from typing import Any

from howdah.jobs.base import HowdahJob
from howdah.lib.tables.packing import Share, TablePlan
from howdah.mappers.pack_table import sample_keys


class SampleKeysJob(HowdahJob):
    """Sample the column by which rows are split. The settings are a `TablePlan`.

    In:   a `Share`.
    Out:  "keys" → some times, or hashes of groups.
    """

    def mapper(self, _: None, value: list[Any]) -> Iterator[tuple[str, list[float]]]:
        for keys in filter(None, sample_keys(Share(*value), TablePlan.from_json(self.settings))):
            yield "keys", keys


if __name__ == "__main__":
    SampleKeysJob.run()
