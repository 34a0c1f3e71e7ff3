"""A packed table. Its shards hold the source's own columns, and three of ours."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from howdah.lib.arrays import Floats
from howdah.lib.datasets.manifest import Manifest, Shard
from howdah.lib.datasets.row_groups import row_groups
from howdah.lib.tables.arrow import from_numpy, to_numpy
from howdah.lib.tables.preparation import TablePreparation

ROW = "howdah_row"  # int64: the row's place among the source's rows, from 0
INPUTS = "howdah_inputs"  # the encoded inputs, as the bytes of little-endian float32
TARGET = "howdah_target"
OUR_COLUMNS = (ROW, INPUTS, TARGET)


@dataclass(frozen=True)
class TableDataset(Manifest):
    """`skipped` counts the rows without a target and those that did not fit the table."""

    KIND = "table"

    preparation: TablePreparation

    @property
    def columns(self) -> tuple[str, ...]:
        return self.preparation.source_columns

    @classmethod
    def _own_fields(cls, manifest: dict[str, Any]) -> dict[str, Any]:
        return {"preparation": TablePreparation.from_json(manifest["table"]["preparation"])}

    def _own_json(self) -> dict[str, Any]:
        return {"table": {"preparation": self.preparation.to_json()}}


def write_shard(file: BinaryIO, groups: Iterable[tuple[pa.RecordBatch, Floats, Floats]]) -> None:
    """Each group is (rows, inputs, targets). The rows have the source's columns and `ROW`."""
    with ExitStack() as held:
        writer = None
        for rows, inputs, targets in groups:
            packed = pa.Array.from_buffers(
                pa.binary(inputs[0].nbytes), len(rows), [None, pa.py_buffer(inputs)]
            )
            batch = rows.append_column(INPUTS, packed).append_column(TARGET, from_numpy(targets))
            writer = writer or held.enter_context(
                pq.ParquetWriter(
                    file, batch.schema, use_dictionary=False, write_statistics=False, write_page_checksum=True
                )
            )
            writer.write_batch(batch)


def load_rows(dataset: TableDataset, shard: Shard) -> tuple[Floats, Floats]:
    """New arrays: inputs (rows, width), and class numbers or standardised values (rows,)."""
    inputs = np.empty((shard.rows, dataset.preparation.width), np.float32)
    targets, start = np.empty(shard.rows, np.float32), 0
    for group in row_groups(dataset, shard, [INPUTS, TARGET]):
        for batch in group.to_batches():
            rows, packed = slice(start, start + len(batch)), batch[INPUTS]
            values = np.frombuffer(
                packed.buffers()[1], np.float32, inputs[rows].size, packed.offset * inputs[0].nbytes
            )
            inputs[rows], targets[rows] = values.reshape(len(batch), -1), to_numpy(batch[TARGET])
            start += len(batch)
    return inputs, targets


def load_source_rows(dataset: TableDataset, shard: Shard) -> Iterator[pa.RecordBatch]:
    """The source's own columns and `ROW`, in the order of `load_rows`."""
    for group in row_groups(dataset, shard, [*dataset.columns, ROW]):
        yield from group.to_batches()
