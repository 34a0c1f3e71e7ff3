"""Read a shard of any kind, and notice damage."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from howdah.lib.datasets.manifest import Manifest, Shard
from howdah.lib.errors import DamagedFileError


def row_groups(dataset: Manifest, shard: Shard, columns: list[str] | None) -> Iterator[pa.Table]:
    location = dataset.location / shard.name
    damaged = DamagedFileError(f"{location} is missing or damaged; pack the data again.")
    try:
        with location.open() as file:
            parquet = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
            if parquet.metadata.num_rows != shard.rows:
                raise damaged
            for number in range(parquet.num_row_groups):
                yield parquet.read_row_group(number, columns, use_threads=False)
    except PermissionError:
        raise
    except (pa.ArrowInvalid, OSError) as error:  # Arrow reports a failed checksum as an OSError
        raise damaged from error
