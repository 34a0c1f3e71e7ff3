"""List the rows of Parquet tables of images: Hugging Face's, Spark's, or any with a binary column."""

import json
from collections.abc import Iterator
from itertools import repeat
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from howdah.lib.errors import HowdahError
from howdah.lib.images.archives import check_expansion
from howdah.lib.images.files import ImageFile
from howdah.lib.records.columns import Columns, Rows, choose, text_of, unclear
from howdah.lib.records.options import ColumnOptions
from howdah.lib.records.parts import Bundle, Part

BATCH_BYTES = 4 << 20
BATCH_ROWS = 1024
_ROW_BYTES = 64  # what even an empty row costs the listing
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def list_records(bundle: Bundle, asked: ColumnOptions) -> Iterator[ImageFile]:
    for part in bundle.parts:
        with part.open() as file:
            try:
                table = pq.ParquetFile(
                    file, page_checksum_verification=True, pre_buffer=False, buffer_size=1 << 20
                )
                yield from _list_part(bundle, part, table, asked)
            except (pa.ArrowException, UnicodeDecodeError, OSError) as error:
                if getattr(error, "errno", None):  # the store's; Arrow's own have no number
                    raise
                raise part.damaged("is cut short, damaged, or not a Parquet file") from error


def _list_part(
    bundle: Bundle, part: Part, table: pq.ParquetFile, asked: ColumnOptions
) -> Iterator[ImageFile]:
    schema, partitions = table.schema_arrow, _partitions(part)
    image = _image_column(part, schema, asked.image_column)
    inner = _inner_fields(schema.field(image).type)
    present = list(dict.fromkeys([*schema.names, *partitions, *inner]))
    columns = Columns.choose(part.name, image, present, asked)
    columns.announce(bundle, present)
    rows = Rows(bundle, part, columns, _class_names(schema, columns.label), bgr="nChannels" in inner)
    stored = [name for name in schema.names if name in columns]
    number = expanded = 0
    for batch in table.iter_batches(_batch_rows(table), columns=stored, use_threads=False):
        expanded += batch.nbytes + _ROW_BYTES * len(batch)
        check_expansion(part.name, part.file.size, expanded)
        fields = dict(zip(inner, batch[image].flatten(), strict=True)) if inner else {}
        arrays = fields | {name: batch[name] for name in stored}
        if fields:
            arrays[image] = fields["bytes" if "bytes" in fields else "data"]
        cells = [
            arrays[name].to_pylist() if name in arrays else repeat(partitions.get(name or ""))
            for name in columns
        ]
        for row in zip(*cells, strict=False):
            yield rows.image(number, row, bundle.spool.add)
            number += 1


def _partitions(part: Part) -> dict[str, str | None]:
    """The columns that folders such as `label=cat` stand for."""
    pairs = (folder.partition("=") for folder in part.file.path.split("/")[:-1])
    return {
        unquote(key): None if value == _NULL_PARTITION else unquote(value)
        for key, sign, value in pairs
        if sign
    }


def _image_column(part: Part, schema: pa.Schema, asked: str | None) -> str:
    if len(set(schema.names)) < len(schema):
        raise part.damaged("has two columns of one name")
    images = [field.name for field in schema if _holds_images(field.type)]
    if not images:
        raise HowdahError(f"{part.name} has no column of image bytes; if it lists paths, save it as a CSV.")
    if asked is None and len(images) > 1:
        raise unclear(part.name, "image", "has several columns that could hold the image", images)
    return choose(part.name, "image", asked, images) or images[0]


def _inner_fields(kind: Any) -> list[str]:
    return kind.names if pa.types.is_struct(kind) else []


def _holds_images(kind: Any) -> bool:
    if inner := _inner_fields(kind):
        return "bytes" in inner or {"data", "nChannels"} <= set(inner)
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind)


def _class_names(schema: pa.Schema, label: str | None) -> dict[int, str]:
    """Hugging Face keeps a ClassLabel's names in the metadata."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return dict(enumerate(map(text_of, features[label]["names"])))
    except (KeyError, TypeError, ValueError):
        return {}


def _batch_rows(table: pq.ParquetFile) -> int:
    groups = map(table.metadata.row_group, range(table.num_row_groups))
    row_bytes = max((group.total_byte_size // max(1, group.num_rows) for group in groups), default=0)
    return max(1, min(BATCH_ROWS, BATCH_BYTES // max(1, row_bytes)))
