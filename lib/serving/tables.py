"""Answers for a table's rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from howdah.lib.dense.model import TableModel
from howdah.lib.errors import HowdahError
from howdah.lib.scoring.options import KeepOptions
from howdah.lib.scoring.predictions import as_predictions
from howdah.lib.scoring.table_inputs import TableInputs, piece_blocks
from howdah.lib.scoring.table_judge import TableJudge
from howdah.lib.scoring.table_layout import TableLayout
from howdah.lib.scoring.tally import Tally
from howdah.lib.scoring.verdicts import with_nulls
from howdah.lib.serving.answerer import Answerer, Row
from howdah.lib.serving.bodies import Upload
from howdah.lib.serving.limits import RefusalError, require_few_answers
from howdah.lib.serving.text_files import stored_text
from howdah.lib.storage import Location
from howdah.lib.tables.arrow import strings
from howdah.lib.tables.columns import CATEGORY, NUMBER, TIME, TRUTH, Column
from howdah.lib.tables.limits import MOST_COLUMNS
from howdah.lib.tables.names import matching
from howdah.lib.tables.options import ReadingOptions
from howdah.lib.tables.parsing import Block
from howdah.lib.wording import some_of

Cell = str | int | float | bool | None
Cells = dict[str, Cell]  # by column

_LARGEST_EXACT = 2**53


@dataclass(frozen=True, kw_only=True)
class _PostedRows(TableInputs):
    batch: pa.RecordBatch

    def batches(self) -> Iterator[pa.RecordBatch]:
        yield self.batch


class TableAnswerer(Answerer):
    FILE = "a table in CSV or other delimited text"
    JSON = Cells | list[Cells]
    QUERY = KeepOptions, ReadingOptions

    def __init__(self, location: Location, most_file_bytes: int) -> None:
        self.model, self._most_file_bytes = TableModel.load(location), most_file_bytes
        self._preparation = self.model.preparation
        self._numbers = [each.name for each in self._preparation.columns if each.reading.kind == NUMBER]

    def inputs(self) -> dict[str, Any]:
        return {
            "columns": list(map(_described, self._preparation.columns)),
            "target": self._preparation.target,
        }

    def example(self) -> Cells:
        return {column.name: _example_cell(column) for column in self._preparation.columns}

    def warm_up(self) -> None:
        self.answer_json(self.example(), {})

    def answer_file(self, upload: Upload, options: dict[str, Any]) -> list[Row]:
        reading = ReadingOptions.take_from(options)
        with stored_text(upload, self._most_file_bytes) as (file, _):
            inputs = TableInputs.open(file, self._preparation, reading, None, held_out=False)
            pieces = chain.from_iterable(inputs.parts)
            blocks = (block for piece in pieces for block in piece_blocks(piece, None))
            return self._answer(inputs, blocks, reading, KeepOptions(**options))

    def answer_json(self, request: Cells | list[Cells], options: dict[str, Any]) -> list[Row]:
        reading = ReadingOptions.take_from(options)
        batch = self._as_batch(request if isinstance(request, list) else [request])
        where: Any = "The JSON"  # it is only ever named in messages
        inputs = _PostedRows(where, tuple(batch.schema.names), [], has_points=True, batch=batch)
        answers = self._answer(inputs, [Block(batch)], reading, KeepOptions(**options))
        if isinstance(request, dict) and (error := answers[0]["error"]):
            raise HowdahError(f"The row cannot be read: {error}.")
        return answers

    def _answer(
        self, inputs: TableInputs, blocks: Iterable[Block], reading: ReadingOptions, keeping: KeepOptions
    ) -> list[Row]:
        layout = TableLayout.of(self._preparation, inputs, reading, keeping.keep, with_target=False)
        answers, tally = [], Tally()
        for verdicts in TableJudge(self.model, layout, None, with_truth=False).verdicts_of(blocks):
            tally.record(verdicts)
            require_few_answers(tally.inputs, "rows")
            answers += as_predictions(verdicts, self.model.classes).to_pylist()
        tally.warn_of_table()
        return answers

    def _as_batch(self, rows: list[Cells]) -> pa.RecordBatch:
        require_few_answers(len(rows), "rows")
        if not rows or not rows[0]:
            raise HowdahError(f"The JSON has no cells; a row needs {some_of(self._preparation.inputs, 20)}.")
        if len(names := rows[0].keys()) > MOST_COLUMNS:
            raise RefusalError(413, f"The JSON has over {MOST_COLUMNS:,} columns; leave some out.")
        for number, row in enumerate(rows, 1):
            if row.keys() != names:
                raise HowdahError(
                    f"Rows 1 and {number:,} differ in the columns {some_of(sorted(row.keys() ^ names))}; "
                    "give every row the same, with null for a missing value."
                )
        numbers = set(matching(self._numbers, list(names)).values())
        columns = [
            (_as_numbers if name in numbers else _as_texts)([row[name] for row in rows]) for name in names
        ]
        return pa.RecordBatch.from_arrays(columns, list(names))


def _as_texts(cells: list[Cell]) -> pa.Array:
    """As a CSV file would hold them."""
    return strings(
        "" if cell is None else str(cell).lower() if type(cell) is bool else str(cell) for cell in cells
    )


def _as_numbers(cells: list[Cell]) -> pa.Array:
    """JSON's 1.234 is never a thousand, whatever the texts beside it suggest. Nor is 1.234e+00."""
    if all(cell is None or type(cell) is float or _is_small_integer(cell) for cell in cells):
        values = np.array(cells, np.float64)
        return with_nulls(values, ~np.isnan(values))
    return _as_texts([np.format_float_scientific(cell) if type(cell) is float else cell for cell in cells])


def _is_small_integer(cell: Cell) -> bool:
    return type(cell) is int and abs(cell) < _LARGEST_EXACT


def _described(column: Column) -> dict[str, Any]:
    categories = {"categories": column.categories} if column.reading.kind == CATEGORY else {}
    return {"name": column.name, "kind": column.reading.kind, **categories}


def _example_cell(column: Column) -> Cell:
    examples: dict[str, Cell] = {NUMBER: float(f"{column.mean:.3g}"), TIME: "2024-01-31", TRUTH: True}
    return examples.get(column.reading.kind, next(iter(column.categories), None))
