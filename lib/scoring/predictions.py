"""Predictions as tables: a Parquet part from each task, which the driver may join into one CSV file."""

from collections.abc import Iterable, Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from howdah.lib.scoring.parts import Part
from howdah.lib.scoring.verdicts import TOP_CLASSES, Verdict
from howdah.lib.storage import Location

ROW_GROUP_ROWS = 16_384
# What a spreadsheet would run, and the apostrophe that prevents it, so that removing one always undoes this.
_FORMULA = r"^([\s\p{Z}]*[-=+@－＝＋＠]|['\t\r\n])"


def prediction_schema(classes: int) -> pa.Schema:
    """Flat, so that Parquet and CSV have the same columns."""
    suffixes = ["", *(f"_{rank}" for rank in range(2, min(classes, TOP_CLASSES) + 1))]
    pairs = [[(f"class{each}", pa.string()), (f"probability{each}", pa.float32())] for each in suffixes]
    ranked = [column for pair in pairs for column in pair]
    return pa.schema([("path", pa.string()), *ranked, ("error", pa.string())])


class PartWriter:
    def __init__(self, classes: int) -> None:
        self._schema = prediction_schema(classes)
        self._part = Part(self._schema)
        self._waiting: list[Verdict] = []

    def add(self, verdicts: Iterable[Verdict]) -> None:
        self._waiting += verdicts
        if len(self._waiting) >= ROW_GROUP_ROWS:
            self._flush()

    def finish(self, folder: Location) -> str:
        """Store the part and return its name."""
        self._flush()
        return self._part.store(folder)

    def _flush(self) -> None:
        if self._waiting:
            columns = zip(*map(self._row, self._waiting), strict=True)
            self._part.write(pa.table(list(columns), schema=self._schema))
            self._waiting = []

    def _row(self, verdict: Verdict) -> list[str | float | None]:
        if verdict.error:
            return [verdict.path, *[None] * (len(self._schema) - 2), verdict.error]
        pairs = zip(verdict.classes, verdict.probabilities, strict=True)
        return [verdict.path, *(cell for pair in pairs for cell in pair), None]


def write_csv(parts: Sequence[Location], classes: int, file: BinaryIO) -> None:
    schema = prediction_schema(classes)
    with pyarrow.csv.CSVWriter(file, schema) as writer:
        for part in parts:
            with part.open() as source:
                parquet = pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=False)
                for number in range(parquet.num_row_groups):
                    group = parquet.read_row_group(number, use_threads=False)
                    writer.write_table(pa.table(list(map(_as_text, group.columns)), schema=schema))


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type != pa.string():
        return column
    return pc.replace_substring_regex(column, _FORMULA, r"'\1")
