"""Predictions as tables: Parquet parts from the tasks, which the driver may join into one CSV file."""

from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from howdah.lib.cpu import usable_cores
from howdah.lib.scoring.parts import Part, part_row_groups
from howdah.lib.scoring.verdicts import Verdicts, with_nulls
from howdah.lib.storage import Location
from howdah.lib.tables.arrow import bytes_of, from_numpy, strings
from howdah.lib.threads import mapped

TOP_CLASSES = 5
ROW_GROUP_ROWS = 16_384
ROW_GROUP_BYTES = 16 << 20
MOST_CSV_THREADS = 4
# What a spreadsheet would run, and the apostrophe that prevents it, so that removing one always undoes this.
_FORMULA = r"^([\s\p{Z}]*[-=+@－＝＋＠]|['\t\r\n])"
_IS_ALPHANUMERIC = np.array([bytes([byte]).isalnum() for byte in range(256)])
_SIGNED_NUMBER = r"^[-+][.,]?\d[\d.,]*([eE][-+]?\d+)?$"


class Written(NamedTuple):
    """A part that a task stored. JSON carries it as a list."""

    name: str
    rows_before: int = 0  # still to be added to its row numbers


def answer_names(classes: int) -> list[str]:
    """The columns that follow those of the input. Flat, so that Parquet and CSV have the same."""
    suffixes = ["", *(f"_{rank}" for rank in range(2, min(classes, TOP_CLASSES) + 1))]
    ranked = [f"{name}{suffix}" for suffix in suffixes for name in ("class", "probability")]
    return [*(ranked if classes else ["value"]), "error"]


def as_predictions(verdicts: Verdicts, classes: Sequence[str], coded: bool = False) -> pa.RecordBatch:
    """If `coded`, classes stay dictionaries, which `write_csv` takes without importing `pyarrow.compute`."""
    answered, outputs = verdicts.answered, verdicts.outputs
    answers = [] if classes else [with_nulls(outputs[:, 0], answered)]
    if classes:
        names, best = strings(classes), np.argsort(-outputs, axis=1, kind="stable")[:, :TOP_CLASSES]
        for numbers, top in zip(best.T, np.take_along_axis(outputs, best, 1).T, strict=True):
            codes = with_nulls(numbers, answered)
            named = pa.DictionaryArray.from_arrays(codes, names) if coded else names.take(codes)
            answers += [named, with_nulls(top, answered)]
    return pa.RecordBatch.from_arrays(
        [*verdicts.inputs.columns, *answers, verdicts.errors],
        [*verdicts.inputs.schema.names, *answer_names(len(classes))],
    )


class PartWriter:
    def __init__(self, schema: pa.Schema) -> None:
        repeating = [name for name in answer_names(TOP_CLASSES) if not name.startswith("probability")]
        self._part = Part(schema, use_dictionary=repeating)
        self._waiting: list[pa.RecordBatch] = []
        self._rows = self._bytes = 0

    def add(self, rows: pa.RecordBatch) -> None:
        self._waiting.append(rows)
        self._rows, self._bytes = self._rows + len(rows), self._bytes + rows.get_total_buffer_size()
        if self._rows >= ROW_GROUP_ROWS or self._bytes >= ROW_GROUP_BYTES:
            self._flush()

    def finish(self, folder: Location) -> str:
        """Store the part and return its name."""
        self._flush()
        return self._part.store(folder)

    def _flush(self) -> None:
        if self._waiting:
            self._part.write(pa.Table.from_batches(self._waiting))
            self._waiting, self._rows, self._bytes = [], 0, 0


def read_part(folder: Location, part: Written) -> Iterator[pa.RecordBatch]:
    """The rows, with their final numbers."""
    import pyarrow.compute as pc

    shift = from_numpy(np.array([part.rows_before], np.int64))[0]
    with (folder / part.name).open() as source:
        for group in part_row_groups(source):
            for rows in group.to_batches():
                yield rows.set_column(0, rows.field(0), pc.add(rows[0], shift)) if part.rows_before else rows


def write_csv(batches: Iterable[pa.RecordBatch], file: BinaryIO, keeps_numbers: bool) -> None:
    """With `keeps_numbers`, text such as -3.5 is left alone: a spreadsheet has nothing to run in it."""
    threads = min(usable_cores(), MOST_CSV_THREADS)
    for text in mapped(
        lambda each: _as_csv(each[1], not each[0], keeps_numbers), enumerate(batches), threads
    ):
        file.write(memoryview(text))


def _as_csv(rows: pa.RecordBatch, with_header: bool, keeps_numbers: bool) -> pa.Buffer:
    names = _as_text(strings(rows.schema.names), keeps_numbers).to_pylist()
    columns, text = [_as_text(column, keeps_numbers) for column in rows.columns], pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=with_header)
    pyarrow.csv.write_csv(pa.RecordBatch.from_arrays(columns, names), text, options)
    return text.getvalue()


def _as_text(cells: pa.Array, keeps_numbers: bool) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        return pa.DictionaryArray.from_arrays(cells.indices, _as_text(cells.dictionary, keeps_numbers))
    if cells.type != pa.string() or cells.null_count == len(cells):
        return cells
    # A pattern is slow, and few columns need one.
    content, offsets = bytes_of(cells)
    if _IS_ALPHANUMERIC[content[offsets[:-1][np.diff(offsets) > 0]]].all():
        return cells
    import pyarrow.compute as pc

    risky = pc.match_substring_regex(cells, _FORMULA)
    if keeps_numbers and risky.true_count:
        risky = pc.and_not(risky, pc.match_substring_regex(cells, _SIGNED_NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells) if risky.true_count else cells
