"""Rows whose inputs are all equal. Where that is no accident, they belong in one split."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from howdah.lib.tables.columns import CATEGORY
from howdah.lib.tables.preparation import TablePreparation
from howdah.lib.tables.splitting import mixed

LEAST_SHARE = 0.01  # of the rows; fewer copies hardly move a score


class Copies(NamedTuple):
    share: float = 0.0  # of the rows, which repeat an earlier one
    can_stay_together: bool = False  # and still leave splits of the right sizes


def row_keys(rows: pa.RecordBatch | pa.Table, preparation: TablePreparation) -> np.ndarray:
    """A hash of each row's inputs, by their meaning and not their spelling."""
    keys = np.zeros(len(rows), np.uint64)
    for codes in _codes(rows, preparation):
        keys = mixed(keys ^ codes, 0)
    return (keys >> 11).astype(np.float64)


def find_copies(sample: pa.Table, preparation: TablePreparation, sampled: float) -> Copies:
    """Finds none where the columns have so few values that rows are bound to repeat."""
    counts = np.unique(row_keys(sample, preparation), return_counts=True)[1]
    # A copy is seen only if its original is in the sample too.
    share = min(1 - 1 / counts.max(), (1 - len(counts) / len(sample)) / sampled)
    if share < LEAST_SHARE:
        return Copies()
    columns = (np.unique(codes, return_counts=True)[1] for codes in _codes(sample, preparation))
    if _chance_of_a_match(counts) <= 10 * np.prod(list(map(_chance_of_a_match, columns))):
        return Copies()
    return Copies(float(share), bool(counts.max() <= max(2, len(sample) / 20)))


def _chance_of_a_match(counts: np.ndarray) -> float:
    return float((counts * (counts - 1)).sum() / (counts.sum() * (counts.sum() - 1)))


def _codes(rows: pa.RecordBatch | pa.Table, preparation: TablePreparation) -> Iterator[np.ndarray]:
    for column in preparation.columns:
        cells = rows[column.name]
        cells = cells if isinstance(cells, pa.Array) else cells.combine_chunks()
        if column.reading.kind == CATEGORY:
            yield column.reading.places(cells, column.categories)[0].astype(np.uint64)
        else:
            values = column.reading.values(cells)[0] + 0.0  # which makes -0 into 0
            yield np.where(np.isnan(values), np.inf, values).view(np.uint64)
