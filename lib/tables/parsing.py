"""Turn a block of whole rows into columns of trimmed strings."""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from howdah.lib.tables.arrow import from_numpy, strings, to_numpy
from howdah.lib.tables.dialect import TOTALS, Dialect
from howdah.lib.tables.syntax import HIVE, PADDING, Syntax, decoded

# Told the cells of each row that does not fit, and what is wrong with it.
OnMisfit = Callable[[Sequence[str], str], None]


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

    def parse(self, block: bytes, offset: int, on_misfit: OnMisfit) -> pa.RecordBatch:
        is_ascii = block.isascii()
        if not is_ascii:
            decoded(block, offset)
        columns = self._columns(self.syntax.standard(block), on_misfit)
        marks = {b" ", b"\t", b'"'} - {self.dialect.separator.encode()}
        if not is_ascii or any(mark in block for mark in marks):
            columns = [pc.utf8_trim(column, PADDING) for column in columns]
        if self.dialect.separator == HIVE and b"\\N" in block:
            columns = [pc.replace_substring_regex(column, r"^\\N$", "") for column in columns]
        batch = pa.RecordBatch.from_arrays(
            [columns[index] for index in self.dialect.kept], self.dialect.columns
        )
        unwanted = _rows_equal(columns, repeat(""))
        for cause, rows in self._misfits(columns, batch):
            for row in np.flatnonzero(rows & ~unwanted):
                on_misfit([column[row].as_py() for column in columns], cause)
            unwanted |= rows
        return batch.take(from_numpy(np.flatnonzero(~unwanted))) if unwanted.any() else batch

    def _misfits(self, columns: list[pa.Array], batch: pa.RecordBatch) -> list[tuple[str, np.ndarray]]:
        misfits = []
        if self._unused:
            stray = ~_rows_equal([columns[index] for index in self._unused], repeat(""))
            misfits.append(("has a value in a column that is unnamed, and empty in the first rows", stray))
        if len(self.dialect.header) > 1 and not all(name.isdigit() for name in self.dialect.header):
            misfits.append(("repeats the header", _rows_equal(batch.columns, self.dialect.header)))
        if not self.dialect.totals_are_data:
            misfits.append(("is a row of totals", to_numpy(pc.is_in(batch.column(0), strings(TOTALS)))))
        return misfits

    def _columns(self, text: bytes, on_misfit: OnMisfit) -> list[pa.Array]:
        """Rows that differ only in empty cells at the end are mended, and keep their places."""
        width, separator = self.dialect.width, self.dialect.separator
        uneven: list[pyarrow.csv.InvalidRow] = []
        table = self._read(text, uneven)
        mended, places = [], []
        for earlier, row in enumerate(uneven):
            _, cells = next(self._standard.rows(row.text.encode() + b"\n"))
            if len(cells) > self.dialect.kept[-1] and not any(cells[width:]):
                quoted = (self._quoted(cell) for cell in (cells + [""] * width)[:width])
                mended.append(separator.join(quoted) + "\n")
                places.append(row.number - 1 - earlier)
            elif any(cells):
                on_misfit(
                    cells, f"has {len(cells)} cell{'s' * (len(cells) > 1)} where the others have {width}"
                )
        if mended:
            count = len(table)
            order = np.insert(np.arange(count), places, np.arange(count, count + len(mended)))
            table = pa.concat_tables([table, self._read(("\n" + "".join(mended)).encode(), [])])
            table = table.take(from_numpy(order))
        return [
            column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
        ]

    def _quoted(self, cell: str) -> str:
        return cell if self.dialect.quoting == "none" else '"' + cell.replace('"', '""') + '"'

    def _read(self, text: bytes, uneven: list[pyarrow.csv.InvalidRow]) -> pa.Table:
        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            uneven.append(row)
            return "skip"

        return pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(text) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.separator,
                quote_char=self.dialect.quoting != "none" and '"',
                newlines_in_values=True,
                invalid_row_handler=set_aside,
            ),
            self._as_strings,
        )


def _rows_equal(columns: Sequence[pa.Array], cells: Iterable[str]) -> np.ndarray:
    """Mark the rows that hold just `cells`. The first column usually rules them all out."""
    equal = np.ones(len(columns[0]), bool)
    for column, cell in zip(columns, cells, strict=False):
        if not equal.any():
            break
        equal &= to_numpy(pc.equal(column, strings([cell])[0]))
    return equal
