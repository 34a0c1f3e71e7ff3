"""The job behind `howdah pack images --format tfrecord`."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from howdah.jobs.base import HowdahJob
from howdah.lib.datasets.manifest import Dataset, Shard


class ExportTFRecordJob(HowdahJob):
    """Copy the shards of the data set that the setting `data` names into the folder that `work` names.

    In:   shards, as [name, rows].
    Out:  the shard's name → the name of its TFRecord file. There is no shuffle.
    """

    PRELOAD = ("howdah.mappers.export_tfrecord",)

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset.open(self.place("data"))

    def mapper(self, _: None, value: list[Any]) -> Iterator[tuple[str, str]]:
        from howdah.mappers.export_tfrecord import export_shard  # the driver needs no pyarrow

        shard = Shard(*value)
        yield shard.name, export_shard(self.dataset, shard, self.place("work"))
        self.advance(shard.rows)


if __name__ == "__main__":
    ExportTFRecordJob.run()
