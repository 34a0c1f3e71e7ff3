"""How one column is read, and how it becomes inputs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah.lib.tables import cells as text
from howdah.lib.tables.arrow import floats, from_numpy, strings, to_numpy
from howdah.lib.tables.numbers import are_bounds, plain_numbers, read_numbers, without_bounds
from howdah.lib.tables.times import DAY, read_times, stored_times

NUMBER, TIME, TRUTH, CATEGORY = KINDS = "number", "time", "truth", "category"
# What settles 1.234 and 01/02/2024, in the order in which the readers give them.
NOTATIONS = {NUMBER: ("point", "comma"), TIME: ("day-first", "month-first")}
READERS = {NUMBER: read_numbers, TIME: read_times}
CYCLES = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}
FURTHEST = 50.0  # deviations from the mean, at which an input is clipped


class Reading(NamedTuple):
    """How cells become values."""

    kind: str
    # None if no cell has shown it; then one that needs it is unreadable.
    # Categories with a notation are compared by value, if they are numbers.
    notation: str | None = None
    missing: tuple[str, ...] = text.MISSING  # as labels
    keeps_case: bool = False

    def values(self, cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Finite float64 or NaN; and which cells are NaN without being spelt as missing."""
        values = self._quickly(cells)
        unreadable = np.zeros(len(cells), bool)
        if len(rest := np.flatnonzero(~np.isfinite(values))):
            found = text.distinct(cells.take(from_numpy(rest)))
            read, is_present = np.full(len(found.texts), np.nan), ~self.is_missing(found.texts)
            if is_present.any():
                present = found.texts.filter(from_numpy(is_present))
                read[is_present] = self.each_cell(without_bounds(present) if self.kind == NUMBER else present)
                read[np.isinf(read)] = np.nan
            values[rest], unreadable[rest] = read[found.places], (is_present & np.isnan(read))[found.places]
        if self.kind == NUMBER and self.missing != text.MISSING:
            values[np.isin(values, self.each_cell(strings(self.missing)))] = np.nan
        return values, unreadable

    def is_missing(self, texts: pa.Array) -> np.ndarray:
        spellings = self.missing if self.kind == CATEGORY else (*self.missing, *text.NOTHING)
        return text.is_among(text.labels(texts), spellings)

    def places(self, cells: pa.Array, known: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's place among the labels `known`, or -1; and which cells are missing."""
        found = text.distinct(cells)
        labels = self.labels(found.texts)
        is_missing = text.is_among(pc.utf8_lower(labels), self.missing)
        if self.notation:
            is_missing = is_missing | text.is_among(labels, self.labels_of(self.missing))
        return np.where(is_missing, -1, text.places_in(labels, known))[found.places], is_missing[found.places]

    def labels(self, texts: pa.Array) -> pa.Array:
        """The form in which categories are compared."""
        labels = text.labels(texts, self.keeps_case)
        if not self.notation or not len(texts):
            return labels
        numbers = Reading(NUMBER, self.notation).each_cell(texts) + 0.0
        is_exact = np.abs(numbers) < 2**53
        return pc.if_else(from_numpy(is_exact), from_numpy(numbers).cast(pa.string()), labels)

    def labels_of(self, texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(self.labels(strings(texts)).to_pylist())

    def _quickly(self, cells: pa.Array) -> np.ndarray:
        if self.kind == TIME and pa.types.is_temporal(cells.type):
            return stored_times(cells)
        if self.kind == NUMBER and not text.is_text(cells):
            return stored_numbers(cells)
        if self.kind == NUMBER and self.notation != "comma":
            return plain_numbers(cells)
        return np.full(len(cells), np.nan)

    def each_cell(self, texts: pa.Array) -> np.ndarray:
        if self.kind == TRUTH:
            return text.read_truths(texts)
        usual, other = READERS[self.kind](texts)[:: -1 if self.notation == NOTATIONS[self.kind][1] else 1]
        if self.notation is None:
            return np.where(np.fmin(usual, other) == np.fmax(usual, other), np.fmin(usual, other), np.nan)
        # 7,5 among decimal points can mean one thing only. A date the other way round casts doubt on all.
        return np.where(np.isnan(usual), other, usual) if self.kind == NUMBER else usual


def stored_numbers(cells: pa.Array) -> np.ndarray:
    if pa.types.is_duration(cells.type):
        return stored_times(cells)
    if pa.types.is_temporal(cells.type):
        return np.full(len(cells), np.nan)
    # Through text, a 32-bit or decimal 7.4 is the 7.4 that a CSV would hold.
    is_inexact = cells.type == pa.float32() or pa.types.is_decimal(cells.type)
    return floats(cells.cast(pa.string()) if is_inexact else cells)


@dataclass(frozen=True)
class Column:
    """A category is one input for each of `categories`, and a last for the rare and the unseen.

    Any other kind is its scaled value, with the mean for a gap; a sine and a cosine for each of `cycles`;
    if `marks_bounds`, an input that is 1 for a cell such as <0.1; and if `marks_gaps`, one for a gap.
    """

    name: str
    reading: Reading
    mean: float = 0.0
    deviation: float = 1.0
    cycles: tuple[str, ...] = ()
    marks_gaps: bool = False
    categories: tuple[str, ...] = ()  # as labels; "" stands for every missing cell
    marks_bounds: bool = False
    strays: tuple[str, ...] = ()  # as labels: the unreadable cells that training took for gaps

    @property
    def width(self) -> int:
        if self.reading.kind == CATEGORY:
            return len(self.categories) + 1
        return 1 + 2 * len(self.cycles) + self.marks_bounds + self.marks_gaps

    def encode(self, cells: pa.Array, inputs: np.ndarray) -> np.ndarray:
        """Fill the zeros `inputs` (rows, width). Returns which cells were unreadable, or in no category."""
        if not text.is_plain(cells.type):
            return to_numpy(cells.is_valid())
        if self.reading.kind == CATEGORY:
            places, missing = self.reading.places(cells, self.categories)
            places[missing] = self.categories.index("") if "" in self.categories else -1
            inputs[np.arange(len(places)), places] = 1
            return (places < 0) & ~missing
        values, unreadable = self.reading.values(cells)
        gaps = np.isnan(values)
        inputs[:, 0] = np.where(gaps, 0, self.scaled(values).clip(-FURTHEST, FURTHEST))
        for number, cycle in enumerate(self.cycles):
            angle = values % CYCLES[cycle] * (2 * np.pi / CYCLES[cycle])
            inputs[:, 1 + 2 * number : 3 + 2 * number] = np.nan_to_num([np.sin(angle), np.cos(angle)]).T
        if self.marks_bounds:
            inputs[:, 1] = are_bounds(cells) & ~gaps
        if self.marks_gaps:
            inputs[:, -1] = gaps
        if self.strays and unreadable.any():
            places, _ = Reading(CATEGORY, missing=()).places(
                cells.filter(from_numpy(unreadable)), self.strays
            )
            unreadable[unreadable] = places < 0
        return unreadable

    def scaled(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return (values - self.mean) / self.deviation
