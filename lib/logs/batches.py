"""A log file's rows, a block at a time, with the means to say where each one stood."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from howdah.lib.logs import wisdm
from howdah.lib.logs.log_file import WISDM, LogFile
from howdah.lib.storage import Location
from howdah.lib.tables.arrow import joined, strings
from howdah.lib.tables.delimited import DelimitedText, Piece
from howdah.lib.tables.parsing import Block, BlockParser

# To name a line, all those before it must be counted. Further on, a record is named by its byte.
MOST_COUNTED_BYTES = 64 << 20


class Rows(NamedTuple):
    block: Block
    where: Callable[[int], str]  # from a place in the block to words such as "walk.csv:12"; slow


def rows_of(location: Location, file: LogFile, extent: Sequence[Any]) -> Iterator[Rows]:
    """`extent` is a range of bytes, row groups or stripes."""
    found = (
        _text_rows(location, file, Piece(*extent)) if file.dialect else _stored_rows(location, file, extent)
    )
    for block, where in found:
        yield Rows(block._replace(batch=with_partitions(block.batch, file.partitions)), where)


def with_partitions(batch: pa.RecordBatch, partitions: dict[str, str]) -> pa.RecordBatch:
    for name, value in partitions.items():
        if name not in batch.schema.names:
            batch = batch.append_column(name, pa.repeat(strings([value])[0], len(batch)))
    return batch


def _text_rows(location: Location, file: LogFile, piece: Piece) -> Iterator[Rows]:
    assert file.dialect
    source, parser = DelimitedText(location, file.dialect), BlockParser(file.dialect)
    with source.naming_lines():
        for offset, text in source.texts(piece):
            text = wisdm.one_to_a_line(text) if file.format == WISDM else text
            block = _clean_block(text, file, parser) or parser.parse(text, offset)
            yield Rows(block, _Finder(file.name, source, parser, text, offset, block.rows).where)


def _clean_block(text: bytes, file: LogFile, parser: BlockParser) -> Block | None:
    """Straight to numbers, and only the columns that are used. None if any row needs the table's parser."""
    dialect = parser.dialect
    if len(dialect.kept) < dialect.width:
        return None
    kinds = {name: pa.dictionary(pa.int32(), pa.string()) for name in file.columns if name in dialect.columns}
    kinds |= dict.fromkeys(kinds.keys() & file.dates, pa.string())
    kinds |= dict.fromkeys(file.numbers, pa.float64())
    is_quoted = dialect.quoting != "none" and b'"' in text
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(parser.syntax.standard(text) if is_quoted else text),
            pyarrow.csv.ReadOptions(
                column_names=dialect.columns, use_threads=False, block_size=2 * len(text) + 2
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator, quote_char=is_quoted and '"', newlines_in_values=is_quoted
            ),
            pyarrow.csv.ConvertOptions(
                column_types=kinds,
                include_columns=list(kinds),
                null_values=[],
                decimal_point="," if "comma" in file.notations.values() else ".",
            ),
        )
    except pa.ArrowInvalid:
        return None
    return Block(joined(table.to_batches())) if len(table) else None


@dataclass
class _Finder:
    """Where the rows of one block begin."""

    name: str
    source: DelimitedText
    parser: BlockParser
    text: bytes
    offset: int
    rows: int

    @cached_property
    def starts(self) -> list[int]:
        codes = np.frombuffer(b"\n" + self.text, np.uint8)
        is_end = (codes == ord("\n")) | (codes == ord("\r"))
        if len(lines := np.flatnonzero(is_end[:-1] & ~is_end[1:])) == self.rows:
            return list(lines.tolist())
        # Some lines are empty rows, or lie inside quotes.
        return [start for start, cells in self.parser.syntax.rows(self.text) if any(cells)]

    def where(self, place: int) -> str:
        offset = self.offset + self.starts[place]
        if offset > MOST_COUNTED_BYTES:
            return f"{self.name} at byte {offset:,}"
        return f"{self.name}:{self.source.line_at(offset)}"


def _stored_rows(location: Location, file: LogFile, extent: Sequence[int]) -> Iterator[Rows]:
    from howdah.lib.tables.columnar import read_parts

    for group in range(*extent):
        before = 0
        for batch in read_parts(location, file.format, range(group, group + 1)):
            yield Rows(Block(batch), _numbering(f"{file.name} group {group + 1}", before))
            before += len(batch)


def _numbering(name: str, before: int) -> Callable[[int], str]:
    return lambda place: f"{name} row {before + place + 1}"
