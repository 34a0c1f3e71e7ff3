"""A raw table of any format, as pieces that tasks read independently."""

import base64
import codecs
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, NamedTuple, Self

import pyarrow as pa

from howdah.lib.arrays import equal_ranges
from howdah.lib.errors import HowdahError
from howdah.lib.progress import log
from howdah.lib.storage import Location
from howdah.lib.tables import streams
from howdah.lib.tables.arrow import strings
from howdah.lib.tables.cells import is_plain
from howdah.lib.tables.columnar import layout_of, read_parts
from howdah.lib.tables.dataset import OUR_COLUMNS
from howdah.lib.tables.delimited import PIECE_BYTES, DelimitedText, Piece, Skipped
from howdah.lib.tables.dialect import Dialect, units_note
from howdah.lib.tables.files import EXPORT, HEAD_BYTES, File, files_of
from howdah.lib.tables.files import is_table as is_table
from howdah.lib.tables.files import table_fingerprint as table_fingerprint
from howdah.lib.tables.headers import column_names
from howdah.lib.tables.limits import MOST_COLUMNS
from howdah.lib.tables.options import ReadingOptions
from howdah.lib.tables.parsing import Block
from howdah.lib.tables.syntax import HIVE
from howdah.lib.wording import counted, some_of

_USUAL_COMPRESSION = 5
BYTES_A_CELL = 6  # as text


class Part(NamedTuple):
    file: File
    schema: pa.Schema
    size: int  # a guess at the bytes that it would take as plain text
    dialect: Dialect | None = None  # for text
    groups: int = 0  # row groups or stripes, for the rest


@dataclass(frozen=True)
class TableSource:
    location: Location
    format: str
    parts: tuple[Part, ...]
    schema: pa.Schema  # text is strings, and so are partitions, which come last
    stored: tuple[str, ...]  # the columns as the files name them

    @classmethod
    def open(cls, location: Location, options: ReadingOptions | None = None) -> Self:
        options, files = options or ReadingOptions(), files_of(location)
        form = _format_of(location, files)
        parts = _text_parts(files, options) if form == "text" else _columnar_parts(files, form)
        if not parts:
            raise HowdahError(f"{location} has no rows; check the path.")
        schema = _united(location, parts)
        names = _named(location, schema.names, len(parts[0].schema), options.columns)
        return cls(
            location,
            form,
            tuple(parts),
            pa.schema(zip(names, schema.types, strict=True)),
            tuple(schema.names),
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.schema.names)

    @property
    def size(self) -> int:
        """A guess at the bytes that the table would take as plain text."""
        return sum(part.size for part in self.parts)

    @property
    def has_points(self) -> bool:
        """Whether 1.234 is never a thousand: those who write it so do not put commas between cells."""
        return (dialect := self.parts[0].dialect) is None or dialect.separator in (",", HIVE)

    def report_rows_above(self) -> None:
        """A row that was taken for a title or for units may have been data, so the user is told."""
        titled = [
            (part.file.location, part.dialect.rows_above)
            for part in self.parts
            if part.dialect and part.dialect.rows_above
        ]
        if titled:
            log.warning(
                "Passed over %s above the table in %s. If the table starts elsewhere, give --skip-lines.",
                counted(sum(rows for _, rows in titled), "row"),
                some_of([location.name for location, _ in titled]),
            )
        if note := units_note((part.file.location.name, part.dialect) for part in self.parts):
            log.warning("%s If it is data, give --no-header, --skip-lines and --columns.", note)

    def pieces(self, piece_bytes: int = PIECE_BYTES) -> list[dict[str, Any]]:
        """JSON values for `read_piece`. In order, they hold each row once. Each has a "size", as above."""
        shared: dict[str, Any] = {
            "format": self.format,
            "schema": base64.b64encode(self.schema.serialize()).decode(),
        }
        shared |= {} if self.stored == self.columns else {"stored": self.stored}
        pieces = []
        for part in self.parts:
            ranges = _ranges(part, piece_bytes)
            own: dict[str, Any] = {"file": str(part.file.location), "partitions": part.file.partitions}
            own |= {"dialect": part.dialect and part.dialect.to_json(), "size": part.size // len(ranges)}
            pieces += [shared | own | {"range": list(each)} for each in ranges]
        return pieces


def read_piece(piece: dict[str, Any], skipped: Skipped) -> Iterator[pa.RecordBatch]:
    """The rows that fit. The others, and empty ones, are counted in `skipped`."""
    for block in read_blocks(piece):
        skipped.add(block)
        skipped.add_empty(block)
        if block.batch:
            yield block.batch


def read_blocks(piece: dict[str, Any]) -> Iterator[Block]:
    """Their batches have the source's schema."""
    location = Location.parse(piece["file"])
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(piece["schema"])))
    if piece["dialect"]:
        text = DelimitedText(location, Dialect.from_json(piece["dialect"]))
        blocks = text.blocks(Piece(*piece["range"]))
    else:
        blocks = map(Block, read_parts(location, piece["format"], range(*piece["range"])))
    for block in blocks:
        batch = block.batch
        present = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name, value in piece["partitions"].items():
            present.setdefault(name, pa.repeat(strings([value])[0], len(batch)))
        columns = [
            _as_type(present[name], kind) if name in present else pa.nulls(len(batch), kind)
            for name, kind in zip(piece.get("stored", schema.names), schema.types, strict=True)
        ]
        yield block._replace(batch=pa.RecordBatch.from_arrays(columns, schema=schema))


def _as_type(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    return cells if cells.type == kind else cells.cast(kind, safe=False)


def _ranges(part: Part, piece_bytes: int) -> list[Any]:
    if part.dialect:
        return DelimitedText(part.file.location, part.dialect).pieces(piece_bytes)
    count = max(1, min(part.groups, ceil(part.size / piece_bytes)))
    return [(each.start, each.stop) for each in equal_ranges(part.groups, count)]


def _format_of(location: Location, files: list[File]) -> str:
    examples = {file.format(): file.location for file in reversed(files)}
    for form, file in examples.items():
        if form not in ("text", "parquet", "orc"):
            advice = {
                "an image": "give images to `howdah pack images`",
                "a workbook or a zip": "save or unpack it as CSV",
            }
            raise HowdahError(f"{file} is {form}; {advice.get(form, EXPORT)}.")
    if len(examples) > 1:
        names = some_of([file.name for file in examples.values()])
        raise HowdahError(
            f"{location} mixes formats, as in {names}; give one file, or a folder of one table."
        )
    return next(iter(examples), "text")


def _columnar_parts(files: list[File], form: str) -> list[Part]:
    layouts = ((file, layout_of(file.location, form)) for file in files)
    return [
        Part(file, layout.schema, layout.rows * len(layout.schema) * BYTES_A_CELL, groups=layout.parts)
        for file, layout in layouts
        if layout.rows
    ]


def _text_parts(files: list[File], options: ReadingOptions) -> list[Part]:
    """The largest file shows how all are written, since a small part may not show it alone."""
    files = [
        file for file in files if file.size > HEAD_BYTES or file.head().removeprefix(codecs.BOM_UTF8).strip()
    ]
    if not files:
        return []
    largest = max(files, key=lambda file: file.size)
    header = False if options.columns and options.header is None else options.header
    usual = _sniffed(largest, header, options.separator, options)
    if not usual.header and (
        len(files) > 1 or (options.columns and options.columns.count(",") + 1 >= usual.width)
    ):
        # A column that is empty at the start of this file may be filled elsewhere.
        usual = replace(usual, kept=tuple(range(usual.width)), columns=column_names([""] * usual.width))
    top, parts = largest.head(usual.start, usual.encoding), []
    for file in files:
        dialect = replace(usual, compression=streams.compression_of(file.location))
        if file.head(len(top), usual.encoding) != top or not (top or _starts_plainly(file)):
            dialect = _sniffed(file, bool(usual.header), usual.separator, options)
        if set(dialect.columns) != set(usual.columns):
            odd = some_of(sorted(set(dialect.columns) ^ set(usual.columns)))
            raise HowdahError(
                f"{file.location} and {largest.location} differ in the columns {odd}; "
                "give one file, or a folder of one table."
            )
        schema = pa.schema([(name, pa.string()) for name in dialect.columns])
        parts.append(
            Part(file, schema, file.size * (_USUAL_COMPRESSION if dialect.compression else 1), dialect)
        )
    return parts


def _starts_plainly(file: File) -> bool:
    return file.head(3) != codecs.BOM_UTF8


def _sniffed(file: File, header: bool | None, separator: str | None, options: ReadingOptions) -> Dialect:
    choices: dict[str, Any] = {"quoting": options.quoting, "skip_lines": options.skip_lines}
    encoding = options.encoding or streams.UTF_8
    return DelimitedText.open(file.location, header, separator, encoding=encoding, **choices).dialect


def _united(location: Location, parts: list[Part]) -> pa.Schema:
    """Parts that were written at different times may differ in their columns, and in their types."""
    kinds: dict[str, pa.DataType] = {}
    schemas = list(dict.fromkeys(part.schema for part in parts))
    for field in (field for schema in schemas for field in schema):
        kinds[field.name] = _wider(location, field, kinds.get(field.name, field.type))
    if uneven := sorted({name for schema in schemas for name in set(kinds) - set(schema.names)}):
        log.warning(
            "Some files of %s lack the columns %s, which count as missing there.", location, some_of(uneven)
        )
    for name in (name for part in parts for name in part.file.partitions):
        kinds.setdefault(name, pa.string())
    if len(kinds) > MOST_COLUMNS:
        raise HowdahError(f"{location} has over {MOST_COLUMNS:,} columns; leave some out.")
    return pa.schema([(name, kind) for name, kind in kinds.items() if name not in OUR_COLUMNS])


def _wider(location: Location, field: pa.Field, other: pa.DataType) -> pa.DataType:
    if field.type == other:
        return other
    try:
        both = [pa.schema([field]), pa.schema([field.with_type(other)])]
        return pa.unify_schemas(both, promote_options="permissive").types[0]
    except pa.ArrowException:
        if is_plain(field.type) and is_plain(other):
            return pa.string()
        raise HowdahError(
            f"The column {field.name!r} is {other} in some files of {location} "
            f"and {field.type} in others; {EXPORT}."
        ) from None


def _named(location: Location, stored: list[str], in_files: int, given: str | None) -> list[str]:
    if given is None:
        return stored
    names = [name.strip() for name in given.split(",")]
    if len(names) not in (in_files, len(stored)):
        raise HowdahError(
            f"--columns has {len(names)} names, but {location} has {in_files} columns; give one each."
        )
    return list(column_names(names + stored[len(names) :]))
