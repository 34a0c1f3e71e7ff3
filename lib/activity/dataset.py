"""Packed windows of accelerometer logs. docs/activity-data.md gives the format."""

from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.activity.spectrogram import spectrogram_shape, spectrograms
from howdah.lib.arrays import Floats
from howdah.lib.datasets.manifest import SPLITS, Manifest, Shard
from howdah.lib.datasets.row_groups import row_groups
from howdah.lib.tables.arrow import from_numpy, strings, to_numpy

UNLABELLED_SPLIT = "unlabelled"  # never holds a window of a held-out person
ALL_SPLITS = (*SPLITS, UNLABELLED_SPLIT)
_AT_ONCE = 64  # windows, so that their frames stay in the cache


class Windows(NamedTuple):
    people: list[str]
    starts: NDArray[np.float64]  # seconds, on the log's own clock
    labels: NDArray[np.int32]  # places in the data set's classes, or UNLABELLED
    samples: Floats  # (n, length, 3), in m/s²
    sensors: list[str] | None = None  # the recording, and any device


@dataclass(frozen=True)
class ActivityDataset(Manifest):
    KIND = "activity"

    preparation: WindowPreparation
    people: dict[str, list[str]] = field(default_factory=dict)  # by split

    @classmethod
    def _own_fields(cls, manifest: dict[str, Any]) -> dict[str, Any]:
        own = manifest["activity"]
        return {"preparation": WindowPreparation.from_json(own["preparation"]), "people": own["people"]}

    def _own_json(self) -> dict[str, Any]:
        return {"version": 3, "activity": {"preparation": self.preparation.to_json(), "people": self.people}}


def write_shard(file: BinaryIO, windows: Windows) -> None:
    columns = {
        "person": strings(windows.people),
        "sensor": strings(windows.sensors or [""] * len(windows.people)),
        "start": from_numpy(windows.starts),
        "label": from_numpy(windows.labels),
        "samples": _packed(windows.samples),
        "spectrogram": _packed(_spectrograms(windows.samples)),
    }
    # Looking for repeats and extremes among tensors would take longer than writing them.
    small = ["person", "sensor", "label"]
    encoding = {"compression": "none", "use_dictionary": small, "write_statistics": small}
    table = pa.Table.from_arrays(list(columns.values()), list(columns))
    pq.write_table(table, file, write_page_checksum=True, write_batch_size=_AT_ONCE, **encoding)


def load_windows(dataset: ActivityDataset, shard: Shard) -> Windows:
    samples, labels = load_inputs(dataset, shard, "samples")
    table = pa.concat_tables(row_groups(dataset, shard, ["person", "sensor", "start"])).combine_chunks()
    starts = to_numpy(table["start"].chunk(0))
    return Windows(table["person"].to_pylist(), starts, labels, samples, table["sensor"].to_pylist())


def load_inputs(dataset: ActivityDataset, shard: Shard, column: str) -> tuple[Floats, NDArray[np.int32]]:
    """New arrays: the `samples` or the `spectrogram` of each window, and its label."""
    preparation = dataset.preparation
    shape = (preparation.length, 3) if column == "samples" else spectrogram_shape(preparation)
    table = pa.concat_tables(row_groups(dataset, shard, [column, "label"])).combine_chunks()
    values = np.frombuffer(table[column].chunk(0).buffers()[1], np.float32, shard.rows * np.prod(shape))
    return values.reshape(-1, *shape).copy(), to_numpy(table["label"].chunk(0)).copy()


def _spectrograms(samples: Floats) -> Floats:
    result = np.empty((len(samples), *spectrograms(samples[:1]).shape[1:]), np.float32)
    for start in range(0, len(samples), _AT_ONCE):
        result[start : start + _AT_ONCE] = spectrograms(samples[start : start + _AT_ONCE])
    return result


def _packed(values: Floats) -> pa.Array:
    values = np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.binary(values[0].nbytes), len(values), [None, pa.py_buffer(values)])
