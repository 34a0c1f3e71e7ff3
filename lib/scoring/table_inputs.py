"""The rows to score, in parts that depend on the table alone."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import pyarrow as pa

from howdah.lib.datasets.manifest import SPLITS, Shard, is_dataset
from howdah.lib.errors import HowdahError
from howdah.lib.scoring.splits import choose_split, no_such_split
from howdah.lib.storage import Location
from howdah.lib.tables.columns import Reading
from howdah.lib.tables.dataset import TableDataset, load_source_rows
from howdah.lib.tables.delimited import PIECE_BYTES
from howdah.lib.tables.dialect import Dialect
from howdah.lib.tables.names import matching
from howdah.lib.tables.options import ReadingOptions
from howdah.lib.tables.parsing import Block
from howdah.lib.tables.preparation import TablePreparation
from howdah.lib.tables.sources import BYTES_A_CELL, TableSource, read_blocks

LEAST_PART_BYTES = 8 << 20
USUAL_PARTS = 8

# One of `TableSource.pieces`, or {"shard": [name, rows]}. Each has a "size": its bytes as text, roughly.
Piece = dict[str, Any]


@dataclass(frozen=True)
class TableInputs:
    location: Location
    columns: tuple[str, ...]
    parts: list[list[Piece]]
    split: str | None = None
    dataset: TableDataset | None = None  # None for a raw table
    has_points: bool = False  # as in `TableSource`
    readings: dict[str, Reading] = field(default_factory=dict)  # those that packing settled
    lacks_target: bool = False  # so that, with no header, the columns after it have moved up

    @classmethod
    def open(
        cls,
        data: Location,
        preparation: TablePreparation,
        options: ReadingOptions,
        split: str | None,
        held_out: bool,
    ) -> Self:
        if is_dataset(data):
            replace(options, decimal=None, dates=None).refuse_for_packed(data)
            dataset = TableDataset.open(data)
            return cls._packed(dataset, choose_split(data, dataset.splits, split, held_out, "rows"))
        source, lacks_target = _source(data, preparation, options), False
        dialect = source.parts[0].dialect
        if dialect and not dialect.header and not options.columns and _numbered(preparation):
            source, lacks_target = _by_position(source, dialect, preparation, options)
        if split:
            raise no_such_split(data, split)
        source.report_rows_above()
        size = _part_bytes(source.size)
        parts = _in_parts(source.pieces(size), size)
        return cls(data, source.columns, parts, has_points=source.has_points, lacks_target=lacks_target)

    @classmethod
    def _packed(cls, dataset: TableDataset, split: str | None) -> Self:
        shards = [each for name in SPLITS if split in (None, name) for each in dataset.splits.get(name, ())]
        if not shards:
            raise no_such_split(dataset.location, split)
        pieces = [{"shard": each, "size": each.rows * len(dataset.columns) * BYTES_A_CELL} for each in shards]
        return cls(
            dataset.location,
            dataset.columns,
            _in_parts(pieces, _part_bytes(size_of(pieces))),
            split,
            dataset,
            readings={column.name: column.reading for column in dataset.preparation.all_columns},
        )

    @property
    def size(self) -> int:
        return size_of(chain.from_iterable(self.parts))

    def batches(self) -> Iterator[pa.RecordBatch]:
        for piece in chain.from_iterable(self.parts):
            yield from (block.batch for block in piece_blocks(piece, self.dataset) if block.batch)


def piece_blocks(piece: Piece, dataset: TableDataset | None) -> Iterator[Block]:
    return map(Block, load_source_rows(dataset, Shard(*piece["shard"]))) if dataset else read_blocks(piece)


def size_of(pieces: Iterable[Piece]) -> int:
    return sum(piece["size"] for piece in pieces)


def _numbered(preparation: TablePreparation) -> list[str]:
    """The training table's columns, if it had no header. Partitions, which come last, have names anyway."""
    numbered = [name for place, name in enumerate(preparation.source_columns, 1) if name == str(place)]
    return numbered if "2" in numbered or preparation.target in numbered else []


def _by_position(
    source: TableSource, dialect: Dialect, preparation: TablePreparation, options: ReadingOptions
) -> tuple[TableSource, bool]:
    """Also returns whether the target is left out. Only the number of cells in a row decides."""
    numbered = _numbered(preparation)
    lacks_target = dialect.width == len(numbered) - 1 and preparation.target in numbered
    if lacks_target or dialect.width == len(numbered):
        if len(dialect.kept) < dialect.width:  # named columns are kept even where they are empty
            named = replace(options, header=False, columns=",".join(numbered[: dialect.width]))
            source = TableSource.open(source.location, named)
    elif len(dialect.kept) != len(numbered):
        raise HowdahError(
            f"{source.location} has no header and {dialect.width:,} cells in a row, but the training table "
            f"had {len(numbered):,}; give each column its number in that table, with --columns."
        )
    return source, lacks_target


def _source(data: Location, preparation: TablePreparation, options: ReadingOptions) -> TableSource:
    """A few rows, or rows of words, may not show whether the first is a header. The model's names do."""
    if options.header is not None or options.columns:
        return TableSource.open(data, options)
    if _numbered(preparation):
        with suppress(HowdahError):
            return TableSource.open(data, options)
        return TableSource.open(data, replace(options, header=False))
    with suppress(HowdahError):
        source = TableSource.open(data, replace(options, header=True))
        if matching(preparation.inputs, source.parts[0].schema.names):
            return source
    return TableSource.open(data, options)


def _part_bytes(size: int) -> int:
    return min(PIECE_BYTES, max(LEAST_PART_BYTES, -(-size // USUAL_PARTS)))


def _in_parts(pieces: Iterable[Piece], most: int) -> list[list[Piece]]:
    """Small files and shards share a part."""
    parts, room = list[list[Piece]](), -1
    for piece in pieces:
        if piece["size"] > room:
            parts.append([])
            room = most
        parts[-1].append(piece)
        room -= piece["size"]
    return parts
