"""What a model says of a batch of inputs. Each kind of model makes these, and all that follows is shared."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from howdah.lib.errors import HowdahError
from howdah.lib.skipped import MOST_NAMED, Skipped
from howdah.lib.tables.arrow import strings


class Verdicts(NamedTuple):
    inputs: pa.RecordBatch  # each one's path or row number, and then any columns to keep
    outputs: np.ndarray  # probabilities (rows, classes), or values (rows, 1); meaningless beside an error
    errors: pa.Array  # why there is no answer, or null
    truth: pa.Array | None = None  # if asked for: the class's name or the value, or null
    unseen: Mapping[str, int] = {}  # by column, the cells of a category that the model does not know
    filled: Mapping[str, int] = {}  # by column, the unreadable cells that were taken as missing
    empty: int = 0  # rows with no values, which are not among the inputs

    @property
    def answered(self) -> np.ndarray:
        errors, bits = self.errors, self.errors.buffers()[0]
        if bits is None:
            return np.full(len(errors), bool(errors.null_count))
        return (
            np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little")[errors.offset :][: len(errors)]
            == 0
        )

    @property
    def skipped(self) -> Skipped:
        if self.errors.null_count == len(self.errors):
            return Skipped()
        import pyarrow.compute as pc  # slow to import, and one good image needs none of it

        failed = self.errors.is_valid()
        places, reasons = self.inputs.column(0).filter(failed), self.errors.filter(failed)
        first = pc.sort_indices(places)[:MOST_NAMED]
        named = zip(places.take(first).to_pylist(), reasons.take(first).to_pylist(), strict=True)
        return Skipped(len(places), list(named))


class Judge(Protocol):
    """A model and its data, in a task."""

    @property
    def classes(self) -> tuple[str, ...]:
        """Empty for regression."""

    def verdicts(self, piece: Any) -> Iterator[Verdicts]:
        """For every input of the piece, in order."""


def require_finite(scores: np.ndarray) -> None:
    if not np.isfinite(scores).all():
        raise HowdahError("The model's scores are not finite, so its training diverged; train it again.")


def strings_or_nulls(cells: Sequence[str | None]) -> pa.Array:
    """As `pa.array`, which would import pandas."""
    valid = np.packbits([cell is not None for cell in cells], bitorder="little")
    _, *buffers = strings(cell or "" for cell in cells).buffers()
    return pa.Array.from_buffers(pa.string(), len(cells), [pa.py_buffer(valid), *buffers])


def with_nulls(values: np.ndarray, valid: np.ndarray) -> pa.Array:
    buffers = np.packbits(valid, bitorder="little"), np.ascontiguousarray(values)
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(values.dtype), len(values), [*map(pa.py_buffer, buffers)]
    )
