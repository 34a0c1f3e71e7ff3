"""The rows to score, in parts that depend on the table alone."""

import re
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
from howdah.lib.tables.delimited import PIECE_BYTES, Skipped
from howdah.lib.tables.names import matching
from howdah.lib.tables.options import ReadingOptions
from howdah.lib.tables.preparation import TablePreparation
from howdah.lib.tables.sources import TableSource, read_piece

LEAST_PART_BYTES = 8 << 20
USUAL_PARTS = 8
BYTES_A_CELL = 6  # as text
_POSITION = re.compile("[1-9][0-9]{0,4}")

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
        source = _source(data, preparation, options)
        if split:
            raise no_such_split(data, split)
        size = _part_bytes(source.size)
        return cls(data, source.columns, _in_parts(source.pieces(size), size), has_points=source.has_points)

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
            yield from piece_batches(piece, self.dataset, Skipped())


def piece_batches(piece: Piece, dataset: TableDataset | None, misfits: Skipped) -> Iterator[pa.RecordBatch]:
    return load_source_rows(dataset, Shard(*piece["shard"])) if dataset else read_piece(piece, misfits)


def size_of(pieces: Iterable[Piece]) -> int:
    return sum(piece["size"] for piece in pieces)


def numbered_inputs(preparation: TablePreparation) -> list[str]:
    """Those that are known by position, if the model's table had no header. Partitions have names anyway."""
    numbered = [name for name in preparation.inputs if _POSITION.fullmatch(name)]
    return numbered if _POSITION.fullmatch(preparation.target) else []


def _source(data: Location, preparation: TablePreparation, options: ReadingOptions) -> TableSource:
    """A few rows, or rows of words, may not show whether the first is a header. The model's names do."""
    if options.header is not None or options.columns:
        return TableSource.open(data, options)
    if numbered_inputs(preparation):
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
