"""Turn a block of whole rows into columns of trimmed strings."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from howdah.lib.tables.arrow import from_numpy, strings, to_numpy
from howdah.lib.tables.dialect import TOTALS, Dialect, is_bare_total
from howdah.lib.tables.syntax import HIVE, PADDING, Syntax, decoded

_TOTALS_CAUSE = "is a row of totals"


class Misfit(NamedTuple):
    place: int  # from 0, among the block's rows that are not empty
    cells: Sequence[str]
    cause: str

    def __str__(self) -> str:
        text = ", ".join(self.cells[:30])
        return f"{text if len(text) <= 60 else text[:60] + '…'!r} {self.cause}"


class Block(NamedTuple):
    """A run of a table's rows. Those that fit are in `batch`."""

    batch: pa.RecordBatch
    misfits: Sequence[Misfit] = ()  # in order
    empty: int = 0  # rows with no value, which have no place

    @property
    def rows(self) -> int:
        return len(self.batch) + len(self.misfits)

    @property
    def places(self) -> np.ndarray:
        """Those of the batch's rows."""
        return np.delete(np.arange(self.rows), [misfit.place for misfit in self.misfits])

    def without_footer(self) -> "Block":
        cells = [column[-1].as_py() for column in self.batch.columns]
        footer = Misfit(int(self.places[-1]), cells, _TOTALS_CAUSE)
        return Block(self.batch[:-1], sorted([*self.misfits, footer]), self.empty)


class BlockParser:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.syntax = Syntax(dialect.separator, dialect.quoting)
        self._standard = Syntax(dialect.separator, "none" if dialect.quoting == "none" else "doubled")
        self._names = [str(index) for index in range(dialect.width)]
        self._unused = sorted(set(range(dialect.width)) - set(dialect.kept))
        self._as_strings = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(self._names, pa.string()), check_utf8=False
        )

    def parse(self, block: bytes, offset: int) -> Block:
        is_ascii = block.isascii()
        if not is_ascii:
            decoded(block, offset)
        columns, uneven = self._columns(self.syntax.standard(block))
        marks = {b" ", b"\t", b'"'} - {self.dialect.separator.encode()}
        if not is_ascii or any(mark in block for mark in marks):
            columns = [pc.utf8_trim(column, PADDING) for column in columns]
        if self.dialect.separator == HIVE and b"\\N" in block:
            columns = [pc.replace_substring_regex(column, r"^\\N$", "") for column in columns]
        batch = pa.RecordBatch.from_arrays(
            [columns[index] for index in self.dialect.kept], self.dialect.columns
        )
        unwanted, odd = _rows_equal(columns, repeat("")), self._misfits(columns, batch)
        if not (uneven or unwanted.any() or any(rows.any() for _, rows in odd)):
            return Block(batch)
        lines = np.delete(np.arange(len(batch) + len(uneven)), [row.place for row in uneven])
        empty = np.sort([*lines[unwanted], *(row.place for row in uneven if not any(row.cells))])
        misfits = [row for row in uneven if any(row.cells)]
        for cause, rows in odd:
            for row in np.flatnonzero(rows & ~unwanted):
                misfits.append(Misfit(lines[row], _cells(columns, row), cause))
            unwanted |= rows
        return Block(
            batch.take(from_numpy(np.flatnonzero(~unwanted))),
            [row._replace(place=int(row.place - empty.searchsorted(row.place))) for row in sorted(misfits)],
            len(empty),
        )

    def may_end_in_footer(self, block: Block) -> bool:
        """It does if no row follows."""
        first = block.batch.column(0)
        return not self.dialect.totals_are_data and len(first) > 0 and first[-1].as_py() in TOTALS

    def _misfits(self, columns: list[pa.Array], batch: pa.RecordBatch) -> list[tuple[str, np.ndarray]]:
        misfits = []
        if self._unused:
            stray = ~_rows_equal([columns[index] for index in self._unused], repeat(""))
            misfits.append(("has a value in a column that is unnamed, and empty in the first rows", stray))
        if len(self.dialect.header) > 1 and not all(name.isdigit() for name in self.dialect.header):
            misfits.append(("repeats the header", _rows_equal(batch.columns, self.dialect.header)))
        if self.dialect.units:
            misfits.append(("is a row of units", _rows_equal(batch.columns, self.dialect.units)))
        if not self.dialect.totals_are_data:
            totals = to_numpy(pc.is_in(batch.column(0), strings(TOTALS))).copy()
            first, worded = self.dialect.kept[0], self.dialect.worded
            for row in np.flatnonzero(totals):
                totals[row] = is_bare_total(_cells(columns, row), first, worded)
            misfits.append((_TOTALS_CAUSE, totals))
        return misfits

    def _columns(self, text: bytes) -> tuple[list[pa.Array], list[Misfit]]:
        """Rows that differ only in empty cells at the end are mended. Places here count empty rows too."""
        width, separator = self.dialect.width, self.dialect.separator
        uneven: list[pyarrow.csv.InvalidRow] = []
        table = self._read(text, uneven)
        mended, places, rest = [], [], []
        for earlier, row in enumerate(uneven):
            _, cells = next(self._standard.rows(row.text.encode() + b"\n"))
            place = row.number - 2  # Arrow counts from 1, and counts the added line
            if len(cells) > self.dialect.kept[-1] and not any(cells[width:]):
                quoted = (self._quoted(cell) for cell in (cells + [""] * width)[:width])
                mended.append(separator.join(quoted) + "\n")
                places.append(place - earlier)
            else:
                cause = f"has {len(cells)} cell{'s' * (len(cells) > 1)} where the others have {width}"
                rest.append(Misfit(place, cells, cause))
        if mended:
            count = len(table)
            order = np.insert(np.arange(count), places, np.arange(count, count + len(mended)))
            table = pa.concat_tables([table, self._read(("\n" + "".join(mended)).encode(), [])])
            table = table.take(from_numpy(order))
        return [
            column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
        ], rest

    def _quoted(self, cell: str) -> str:
        return cell if self.dialect.quoting == "none" else '"' + cell.replace('"', '""') + '"'

    def _read(self, text: bytes, uneven: list[pyarrow.csv.InvalidRow]) -> pa.Table:
        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            uneven.append(row)
            return "skip"

        return pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                column_names=self._names, skip_rows=1, use_threads=False, block_size=len(text) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.separator,
                quote_char=self.dialect.quoting != "none" and '"',
                newlines_in_values=True,
                ignore_empty_lines=self.dialect.width > 1,  # in one column, a blank line is an empty cell
                invalid_row_handler=set_aside,
            ),
            self._as_strings,
        )


def _cells(columns: Sequence[pa.Array], row: np.integer) -> list[str]:
    return [column[row].as_py() for column in columns]


def _rows_equal(columns: Sequence[pa.Array], cells: Iterable[str]) -> np.ndarray:
    """Mark the rows that hold just `cells`. The first column usually rules them all out."""
    equal = np.ones(len(columns[0]), bool)
    for column, cell in zip(columns, cells, strict=False):
        if not equal.any():
            break
        equal &= to_numpy(pc.equal(column, strings([cell])[0]))
    return equal
