"""A model of a table, ready to run."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah.lib.arrays import Floats, softmax
from howdah.lib.datasets.manifest import is_dataset
from howdah.lib.dense.model import TableModel
from howdah.lib.errors import HowdahError
from howdah.lib.scoring.table_inputs import Piece, piece_blocks
from howdah.lib.scoring.table_layout import ROW, TableLayout
from howdah.lib.scoring.verdicts import Verdicts, require_finite, with_nulls
from howdah.lib.storage import Location
from howdah.lib.tables import dataset
from howdah.lib.tables.arrow import from_numpy, strings, to_numpy
from howdah.lib.tables.cells import LONGEST_LABEL, as_text, distinct
from howdah.lib.tables.columns import NUMBER, TIME
from howdah.lib.tables.limits import MOST_CLASSES
from howdah.lib.tables.parsing import Block

BLOCK_ROWS = 512
MOST_VALUES = 1 << 22  # in a batch's inputs or outputs, and in a block's widest layer
SHOWN_CHARACTERS = 40
_NOUNS = {NUMBER: "a number", TIME: "a date or time like the others"}


class TableJudge:
    def __init__(
        self, model: TableModel, layout: TableLayout, data: Location | None, with_truth: bool
    ) -> None:
        """`data` is None for rows that are in memory."""
        self.classes = model.classes
        self._model, self._layout, self._with_truth = model, layout, with_truth
        self._preparation = preparation = layout.preparation
        self._dataset = dataset.TableDataset.open(data) if data and is_dataset(data) else None
        self._kinds = {each.name: each.reading.kind for each in preparation.columns}
        self._unknown_classes: set[str] = set()
        self._weights: Any = model.weights.astype(np.float64)
        widths = model.net.widths
        self._block = min(BLOCK_ROWS, max(1, MOST_VALUES // max(widths)))
        self._most_rows = max(self._block, MOST_VALUES // max(widths[0], widths[-1]))

    def verdicts(self, part: list[Piece]) -> Iterator[Verdicts]:
        """A raw table's rows are numbered from 1 in each part."""
        return self.verdicts_of(block for piece in part for block in piece_blocks(piece, self._dataset))

    def verdicts_of(self, blocks: Iterable[Block]) -> Iterator[Verdicts]:
        done = 0
        for block in blocks:
            self._layout.refuse_doubt(block.batch)
            for number, (rows, errors) in enumerate(_slices(block, self._most_rows)):
                places = to_numpy(rows[dataset.ROW]) if self._dataset else np.arange(done, done + len(rows))
                yield self._judge(rows, from_numpy(places + 1), errors)._replace(
                    empty=0 if number else block.empty
                )
                done += len(rows)

    def _judge(self, rows: pa.RecordBatch, numbers: pa.Array, misfits: pa.Array) -> Verdicts:
        encoded, errors = self._preparation.encode(rows), misfits
        if not self._dataset:  # training fills such cells, so skipping their rows would flatter a test split
            for name, marked in encoded.unreadable.items():
                errors = _with_error(errors, marked, rows[name], name, self._kinds[name])
        truth = None
        if self._with_truth:
            truth, errors = self._truth(rows, errors)
            errors = pc.coalesce(misfits, errors)
        used = to_numpy(errors.is_null()) & (truth is None or to_numpy(truth.is_valid()))
        unseen, filled = _counts(encoded.unseen, used), _counts(encoded.unreadable, used)
        kept = self._layout.kept
        inputs = pa.RecordBatch.from_arrays([numbers, *(rows[name] for name in kept)], [ROW, *kept.values()])
        return Verdicts(inputs, self._answers(self._scores(encoded.values)), errors, truth, unseen, filled)

    def _scores(self, inputs: Floats) -> Floats:
        """BLAS rounds by a row's place in its block. In float64 that lies far below the last digit."""
        net, block = self._model.net, self._block
        scores = np.empty((len(inputs), net.widths[-1]), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(inputs), block):
                scores[start : start + block] = net.outputs(self._weights, inputs[start : start + block])
        require_finite(scores)
        return scores

    def _answers(self, scores: Floats) -> np.ndarray:
        if not self.classes:
            return (
                scores.astype(np.float64) * self._preparation.target_deviation + self._preparation.target_mean
            )
        return softmax(scores)

    def _truth(self, rows: pa.RecordBatch, errors: pa.Array) -> tuple[pa.Array, pa.Array]:
        """Also returns the errors: a row without a target has none, since it is not wanted anyway."""
        (values, marked), target = self._preparation.target_values(rows), self._preparation.target
        known = ~np.isnan(values)
        errors = pc.if_else(from_numpy(known | marked), errors, pa.nulls(len(rows), pa.string()))
        if not self.classes:
            return with_nulls(values, known), _with_error(errors, marked, rows[target], target, NUMBER)
        names, places = strings(self.classes), np.nan_to_num(values).astype(np.int64)
        if marked.any():
            others = distinct(rows[target].filter(from_numpy(marked)))
            places[marked] = len(names) + others.places
            names = pa.concat_arrays([names, self._unknown(others.texts)])
        return names.take(with_nulls(places, known | marked)), errors

    def _unknown(self, names: pa.Array) -> pa.Array:
        names = pc.utf8_slice_codeunits(names, 0, LONGEST_LABEL)
        self._unknown_classes.update(names.to_pylist())
        if len(self._unknown_classes) > MOST_CLASSES:
            raise HowdahError(
                f"The column {self._preparation.target!r} has over {MOST_CLASSES:,} classes that the model "
                "lacks; check that it is the model's target."
            )
        return names


def _counts(marks: dict[str, np.ndarray], used: np.ndarray) -> dict[str, int]:
    return {name: count for name, marked in marks.items() if (count := int((marked & used).sum()))}


def _slices(block: Block, most: int) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
    """Rows and their errors. A row that does not fit stands in its place, as nulls."""
    fits = np.zeros(block.rows, bool)
    fits[block.places] = True
    sources = with_nulls(fits.cumsum() - 1, fits)
    errors = strings(f"the line {misfit}" for misfit in block.misfits)
    errors = errors.take(with_nulls((~fits).cumsum() - 1, ~fits))
    for start in range(0, max(1, block.rows), most):  # at least one, to carry the count of empty rows
        own = slice(start, start + most)
        yield block.batch.take(sources[own]) if block.misfits else block.batch[own], errors[own]


def _with_error(errors: pa.Array, marked: np.ndarray, cells: pa.Array, name: str, kind: str) -> pa.Array:
    """Blame the marked cells, in rows that have no error yet."""
    mask = from_numpy(marked & to_numpy(errors.is_null()))
    shown = pc.utf8_slice_codeunits(as_text(cells.filter(mask)), 0, SHOWN_CHARACTERS)
    before, after, nothing = strings([f"the column {name!r} holds '", f"', which is not {_NOUNS[kind]}", ""])
    return pc.replace_with_mask(errors, mask, pc.binary_join_element_wise(before, shown, after, nothing))
