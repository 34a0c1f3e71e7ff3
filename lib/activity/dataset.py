"""Packed windows of accelerometer logs. docs/activity-data.md gives the format."""

from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.activity.spectrogram import spectrogram_shape, spectrograms
from howdah.lib.arrays import Floats
from howdah.lib.datasets.manifest import Manifest, Shard
from howdah.lib.datasets.row_groups import row_groups
from howdah.lib.tables.arrow import from_numpy, strings, to_numpy

UNLABELLED_SPLIT = "unlabelled"  # never holds a window of a held-out person


class Windows(NamedTuple):
    people: list[str]
    starts: NDArray[np.float64]  # seconds, on the log's own clock
    labels: NDArray[np.int32]  # places in the data set's classes, or UNLABELLED
    samples: Floats  # (n, length, 3), in m/s²


@dataclass(frozen=True)
class ActivityDataset(Manifest):
    KIND = "activity"

    preparation: WindowPreparation

    @classmethod
    def _own_fields(cls, manifest: dict[str, Any]) -> dict[str, Any]:
        return {"preparation": WindowPreparation.from_json(manifest["activity"]["preparation"])}

    def _own_json(self) -> dict[str, Any]:
        return {"version": 3, "activity": {"preparation": self.preparation.to_json()}}


def write_shard(file: BinaryIO, windows: Windows) -> None:
    columns = {
        "person": strings(windows.people),
        "start": from_numpy(windows.starts),
        "label": from_numpy(windows.labels),
        "samples": _packed(windows.samples),
        "spectrogram": _packed(spectrograms(windows.samples)),
    }
    pq.write_table(pa.table(columns), file, compression="none", write_page_checksum=True)


def load_inputs(dataset: ActivityDataset, shard: Shard, column: str) -> tuple[Floats, NDArray[np.int32]]:
    """New arrays: the `samples` or the `spectrogram` of each window, and its label."""
    preparation = dataset.preparation
    shape = (preparation.length, 3) if column == "samples" else spectrogram_shape(preparation)
    table = pa.concat_tables(row_groups(dataset, shard, [column, "label"])).combine_chunks()
    values = np.frombuffer(table[column].chunk(0).buffers()[1], np.float32, shard.rows * np.prod(shape))
    return values.reshape(-1, *shape).copy(), to_numpy(table["label"].chunk(0)).copy()


def _packed(values: Floats) -> pa.Array:
    values = np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.binary(values[0].nbytes), len(values), [None, pa.py_buffer(values)])
