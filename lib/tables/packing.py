"""What the driver tells the tasks that pack a table."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from howdah.lib.tables.arrow import from_numpy
from howdah.lib.tables.columns import Reading
from howdah.lib.tables.copies import row_keys
from howdah.lib.tables.dataset import ROW
from howdah.lib.tables.delimited import Skipped
from howdah.lib.tables.options import TableOptions
from howdah.lib.tables.preparation import TablePreparation
from howdah.lib.tables.sources import read_piece
from howdah.lib.tables.spills import BUCKETS
from howdah.lib.tables.splitting import Cuts, keys_of

SHARD_ROWS = 16_384
SHARD_CELLS = 1 << 20
SHARD_BYTES = 4 << 20
LONG_CELL_BYTES = 64
SAMPLE_ROWS = 50_000  # training rows from which the preparation is made
SAMPLE_CELLS = 3 << 20
SAMPLE_BUCKET = BUCKETS
# What each seeded draw is for. Lower numbers order the groups.
FOR_ORDER, FOR_SHARD, FOR_SAMPLE = range(1000, 1003)


class Share(NamedTuple):
    """One map task's pieces, which follow each other in the source."""

    number: int
    pieces: list[dict[str, Any]]
    first_row: int = 0
    before: list[int] | None = None  # rows with a target in the earlier shares, by stratum


@dataclass(frozen=True)
class TablePlan:
    work: str
    options: TableOptions  # with its columns resolved
    goal: TablePreparation  # only the target and its classes
    candidates: list[str]  # the columns that may be inputs
    has_points: bool
    seed: int
    totals: list[int]  # rows with a target, by stratum: a class if the split is random, or else all
    key: Reading | None = None  # of the column by which rows are split
    copies: TablePreparation | None = None  # or they are split by these inputs, so that copies stay together
    cuts: Cuts | None = None
    shards: tuple[int, ...] = ()  # in each split
    sampled: float = 1.0  # the share of the rows
    reducers: int = 1

    @property
    def key_column(self) -> str | None:
        return self.options.split_by_group or self.options.split_by_time

    def keys(self, rows: pa.RecordBatch) -> np.ndarray:
        """What `cuts` deals."""
        if self.copies:
            return row_keys(rows, self.copies)
        assert self.key
        return keys_of(rows[self.key_column], self.key)

    def to_json(self) -> dict[str, Any]:
        inner = {
            "options": asdict(self.options),
            "goal": self.goal.to_json(),
            "copies": self.copies and self.copies.to_json(),
            "cuts": self.cuts and vars(self.cuts),
        }
        return vars(self) | inner

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        key, cuts = value["key"], value["cuts"]
        inner: dict[str, Any] = {
            "options": TableOptions(**value["options"]),
            "goal": TablePreparation.from_json(value["goal"]),
            "key": key and Reading(key[0], key[1], tuple(key[2])),
            "copies": value["copies"] and TablePreparation.from_json(value["copies"]),
            "cuts": cuts and Cuts(**cuts),
        }
        return cls(**value | inner)


def numbered_batches(share: Share) -> Iterator[pa.RecordBatch]:
    """With each row's place in the source. The survey has counted the lines that do not fit."""
    first = share.first_row
    for piece in share.pieces:
        for batch in read_piece(piece, Skipped()):
            yield batch.append_column(ROW, from_numpy(np.arange(first, first + len(batch))))
            first += len(batch)


def rows_in_shard(columns: int, row_bytes: float) -> int:
    """Bytes count only where cells are long, and only roughly, so that the format seldom has a say."""
    rows = min(SHARD_ROWS, max(256, SHARD_CELLS // columns))
    if row_bytes > LONG_CELL_BYTES * columns:
        return min(rows, max(16, 2 * SHARD_BYTES >> int(row_bytes).bit_length()))
    return rows


def rows_in_sample(columns: int) -> int:
    return min(SAMPLE_ROWS, max(1000, SAMPLE_CELLS // columns))
