"""A Parquet file that a task writes, and that the driver publishes."""

import secrets
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa

from howdah.lib.storage import Location


class Part:
    """Writes to the local disk first: a stream to the store would stay open, and idle, for hours."""

    def __init__(self, schema: pa.Schema, **encoding: Any) -> None:
        import pyarrow.parquet as pq  # a small job's CSV needs none

        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._writer = pq.ParquetWriter(self._file, schema, write_page_checksum=True, **encoding)

    def write(self, row_group: pa.Table) -> None:
        self._writer.write_table(row_group)

    def store(self, folder: Location) -> str:
        """Return the part's name, which is new, so that two attempts at a task never meet."""
        self._writer.close()
        part = folder / f"part-{secrets.token_hex(8)}"
        with self._file, part.writing() as target:
            self._file.seek(0)
            shutil.copyfileobj(self._file, target)
        return part.name


def part_row_groups(file: BinaryIO) -> Iterator[pa.Table]:
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
    for number in range(parquet.num_row_groups):
        yield parquet.read_row_group(number, use_threads=False)
