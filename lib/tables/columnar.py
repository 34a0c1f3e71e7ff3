"""Parquet and ORC files, read a part at a time: a row group, or a stripe."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from howdah.lib.errors import HowdahError
from howdah.lib.storage import Location
from howdah.lib.tables.files import TransactionalError
from howdah.lib.tables.headers import column_names

_BATCH_CELLS = 1 << 17
_STRIPE_CELLS = 1 << 19
_BATCH_BYTES = 4 << 20


class Layout(NamedTuple):
    schema: pa.Schema
    rows: int
    parts: int


def layout_of(location: Location, form: str) -> Layout:
    with _opened(location, form) as file:
        if form == "parquet":
            schema, rows, parts = file.schema_arrow, file.metadata.num_rows, file.num_row_groups
        else:
            schema, rows, parts = file.schema, file.nrows, file.nstripes
    if {"originalTransaction", "rowId", "row"} <= set(schema.names):
        raise TransactionalError(location, "a Hive ACID table")
    return Layout(
        pa.schema(zip(column_names(schema.names), map(_usual, schema.types), strict=True)), rows, parts
    )


def read_parts(location: Location, form: str, parts: range) -> Iterator[pa.RecordBatch]:
    with _opened(location, form) as file:
        for part in parts:
            for batch in _row_group(file, part) if form == "parquet" else _stripe(file, part):
                yield batch.rename_columns(list(column_names(batch.schema.names)))


def holds_images(location: Location) -> bool:
    """As Hugging Face and Spark keep them, or as any column of bytes beside a few labels."""
    kinds = layout_of(location, "parquet").schema.types
    has_records = any(pa.types.is_struct(kind) and {"bytes", "nChannels"} & set(kind.names) for kind in kinds)
    has_bytes = any(kind == pa.binary() or pa.types.is_fixed_size_binary(kind) for kind in kinds)
    return has_records or has_bytes


def _row_group(file: pq.ParquetFile, number: int) -> Iterator[pa.RecordBatch]:
    group = file.metadata.row_group(number)
    fitting = _BATCH_BYTES * group.num_rows // max(1, group.total_byte_size)
    rows = max(1, min(_batch_rows(group.num_columns), fitting))
    return file.iter_batches(rows, row_groups=[number], use_threads=False)


def _stripe(file: Any, number: int) -> Iterator[pa.RecordBatch]:
    """Arrow reads a stripe's columns whole, so they are read a few at a time and wait on disk in batches."""
    count, rows = len(file.schema), _batch_rows(len(file.schema))
    step = max(1, _STRIPE_CELLS * file.nstripes // file.nrows)
    groups = []
    with tempfile.TemporaryFile() as waiting:
        for first in range(0, count, step):
            whole = file.read_stripe(number, file.schema.names[first : first + step])
            slices = (whole.slice(start, rows) for start in range(0, len(whole), rows))
            groups.append(
                [(whole.schema, waiting.tell(), waiting.write(each.serialize())) for each in slices]
            )
        waiting.flush()
        for places in zip(*groups, strict=True):
            parts = [
                pa.ipc.read_record_batch(pa.py_buffer(os.pread(waiting.fileno(), size, start)), schema)
                for schema, start, size in places
            ]
            yield pa.RecordBatch.from_arrays(
                [cells for part in parts for cells in part.columns], schema=file.schema
            )


def _batch_rows(columns: int) -> int:
    return max(256, _BATCH_CELLS // max(1, columns))


def _usual(kind: Any) -> pa.DataType:
    """One type for each sort of value, and one that Spark reads."""
    if pa.types.is_dictionary(kind):
        return _usual(kind.value_type)
    if kind in (pa.large_string(), pa.string_view(), pa.null()):
        return pa.string()
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    return {pa.float16(): pa.float32(), pa.binary_view(): pa.binary(), pa.large_binary(): pa.binary()}.get(
        kind, kind
    )


@contextmanager
def _opened(location: Location, form: str) -> Iterator[Any]:
    with location.open() as file:
        try:
            if form == "parquet":
                yield pq.ParquetFile(
                    file,
                    page_checksum_verification=True,
                    pre_buffer=False,
                    buffer_size=1 << 16,
                    coerce_int96_timestamp_unit="us",
                )
            else:
                from pyarrow.orc import ORCFile

                yield ORCFile(file)
        except (pa.ArrowException, UnicodeDecodeError, OSError) as error:
            if getattr(error, "errno", None):  # the store's; Arrow's own have no number
                raise
            raise HowdahError(f"{location} is cut short or damaged ({error}); copy it again.") from error
