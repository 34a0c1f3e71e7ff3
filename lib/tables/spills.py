"""The shuffle: rows dealt into a bounded number of buckets, on disk, in bounded memory."""

import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
import pyarrow as pa

from howdah.lib.storage import Location
from howdah.lib.tables.arrow import from_numpy, joined, to_numpy
from howdah.lib.tables.dataset import TARGET

SHARD = TARGET  # in a spill, the column of shard numbers borrows a name that no source has
BUCKETS = 64
_END_OF_STREAM = b"\xff" * 4 + b"\0" * 4
_BUFFER_BYTES = 4 << 20
_BUFFER_BYTES_A_COLUMN = 16 << 10  # each column of each write has a fixed cost


class Buckets(ExitStack):
    """Each bucket is an Arrow stream on the task's own disk."""

    def __init__(self) -> None:
        super().__init__()
        self._files: dict[int, IO[bytes]] = {}
        self._waiting: list[tuple[pa.RecordBatch, np.ndarray]] = []
        self._size = 0

    def add(self, batch: pa.RecordBatch, buckets: np.ndarray) -> None:
        self._waiting.append((batch, buckets.astype(np.uint8)))
        self._size += batch.get_total_buffer_size()
        if self._size > max(_BUFFER_BYTES, _BUFFER_BYTES_A_COLUMN * batch.num_columns):
            self._flush()

    def write(self, bucket: int, batch: pa.RecordBatch) -> None:
        if bucket not in self._files:
            self._files[bucket] = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self._files[bucket].write(batch.schema.serialize())
        self._files[bucket].write(
            batch.serialize()
        )  # in one call, where a stream writer makes three a column

    def finished(self) -> Iterator[tuple[int, IO[bytes]]]:
        self._flush()
        for bucket, file in sorted(self._files.items()):
            file.write(_END_OF_STREAM)
            file.seek(0)
            yield bucket, file
            file.close()

    def store(self, folder: Location) -> dict[str, Any]:
        """Write one spill, under a new name so that attempts cannot clash. Say where its buckets start."""
        name, starts, size = f"spill-{secrets.token_hex(8)}", {}, 0
        with (folder / name).writing() as spill:
            for bucket, file in self.finished():
                starts[str(bucket)] = size
                shutil.copyfileobj(file, spill, 1 << 20)
                size += file.tell()
        return {"name": name, "starts": starts}

    def _flush(self) -> None:
        if not self._waiting:
            return
        batches, numbers = zip(*self._waiting, strict=True)
        rows, buckets = joined(list(batches)), np.concatenate(numbers)
        self._waiting, self._size = [], 0
        del batches
        rows, counts = rows.take(from_numpy(np.argsort(buckets, kind="stable"))), np.bincount(buckets)
        for bucket in np.flatnonzero(counts).tolist():
            self.write(bucket, rows.slice(counts[:bucket].sum(), counts[bucket]))


def read_bucket(folder: Location, spills: Iterable[dict[str, Any]], bucket: int) -> Iterator[pa.RecordBatch]:
    for spill in spills:
        if (start := spill["starts"].get(str(bucket))) is not None:
            with (folder / spill["name"]).open() as file:
                file.seek(start)
                yield from pa.ipc.open_stream(file)


def whole_shards(
    batches: Iterable[pa.RecordBatch], shards: int, step: int = BUCKETS
) -> Iterator[pa.RecordBatch]:
    """Each shard of a bucket, whose shard numbers are equal modulo `step`. There are `shards` in all."""
    if shards <= step:
        if gathered := list(batches):
            yield joined(gathered)
        return
    with Buckets() as buckets:
        for batch in batches:
            buckets.add(batch, to_numpy(batch[SHARD]) // step % BUCKETS)
        for _, file in buckets.finished():
            yield from whole_shards(pa.ipc.open_stream(file), shards, step * BUCKETS)
