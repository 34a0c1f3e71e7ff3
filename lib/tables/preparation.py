"""How a table's row becomes a net's inputs. Data sets and models both record it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from howdah.lib.errors import HowdahError
from howdah.lib.tables.columns import CATEGORY, CYCLES, KINDS, NOTATIONS, NUMBER, TRUTH, Column, Reading
from howdah.lib.tables.names import listing, matching
from howdah.lib.wording import some_of

FURTHEST_TARGET = 1000.0  # deviations from the mean


class Encoded(NamedTuple):
    """The dictionaries mark rows, for just those columns that have any to mark."""

    values: np.ndarray  # float32
    unreadable: dict[str, np.ndarray]  # cells that are not of the column's kind, and were taken for missing
    unseen: dict[str, np.ndarray]  # categories, truths or classes that are new, or were too rare to be kept


@dataclass(frozen=True)
class TablePreparation:
    columns: tuple[Column, ...]
    target_column: Column
    classes: tuple[str, ...]  # as written; empty for regression
    source_columns: tuple[str, ...] = ()  # all that the training table had, in order

    @property
    def all_columns(self) -> tuple[Column, ...]:
        return (*self.columns, self.target_column)

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def target(self) -> str:
        return self.target_column.name

    @property
    def target_mean(self) -> float:
        return self.target_column.mean

    @property
    def target_deviation(self) -> float:
        return self.target_column.deviation

    def require(self, columns: Sequence[str], where: object, *, with_target: bool = False) -> dict[str, str]:
        """Which of `columns` stands for each of ours. Refuses a table that lacks some, and names them."""
        return _required([*self.inputs, *([self.target] if with_target else [])], columns, where)

    def encode(self, batch: pa.RecordBatch) -> Encoded:
        """The scaled inputs (rows, width), which are always finite. Columns are matched by name."""
        found = self.require(batch.schema.names, "The table")
        # Filled by columns, each of which is then one run of memory.
        encoded, start = Encoded(np.zeros((self.width, len(batch)), np.float32).T, {}, {}), 0
        for column in self.columns:
            marked = column.encode(batch[found[column.name]], encoded.values[:, start : start + column.width])
            if marked.any():
                is_worded = column.reading.kind in (CATEGORY, TRUTH)
                (encoded.unseen if is_worded else encoded.unreadable)[column.name] = marked
            start += column.width
        return encoded._replace(values=np.ascontiguousarray(encoded.values))

    def targets(self, batch: pa.RecordBatch) -> Encoded:
        """Each row's class number or standardised value (rows,). NaN if missing, unreadable or unseen."""
        values, marked = self.target_values(batch)
        if not self.classes:
            values = self.target_column.scaled(values).clip(-FURTHEST_TARGET, FURTHEST_TARGET)
        marks = {self.target: marked} if marked.any() else {}
        return Encoded(values.astype(np.float32), *(({}, marks) if self.classes else (marks, {})))

    def target_values(self, batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
        """Like `targets`, but float64 in the target's own units; and which rows are unreadable or unseen."""
        cells = batch[_required([self.target], batch.schema.names, "The table")[self.target]]
        if not self.classes:
            return self.target_column.reading.values(cells)
        places, missing = self.target_column.reading.places(cells, self._class_labels)
        return np.where(places < 0, np.nan, places), (places < 0) & ~missing

    @cached_property
    def _class_labels(self) -> tuple[str, ...]:
        return self.target_column.reading.labels_of(self.classes)

    def to_json(self) -> dict[str, Any]:
        *columns, target = map(_column_to_json, self.all_columns)
        names = {"classes": list(self.classes), "source_columns": list(self.source_columns)}
        return {"columns": columns, "target": target, **names}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        """Raises ValueError, KeyError or TypeError for what `to_json` cannot have given."""
        columns, target = tuple(map(_column_from_json, value["columns"])), _column_from_json(value["target"])
        classes = _texts(value["classes"])
        if len(classes) == 1 or bool(classes) != (target.reading.kind == CATEGORY):
            raise ValueError("the classes do not fit the target")
        return cls(columns, target, classes, _texts(value["source_columns"]))

    def __str__(self) -> str:
        task = f"{len(self.classes):,} classes of" if self.classes else "the value of"
        return f"{self.width:,} inputs from {len(self.columns):,} columns, for {task} {self.target!r}"


def _required(names: Sequence[str], columns: Sequence[str], where: object) -> dict[str, str]:
    found = matching(names, columns)
    if absent := [name for name in names if name not in found]:
        raise HowdahError(
            f"{where} lacks the column{'s' * (len(absent) > 1)} {some_of(absent, 20)}; {listing(columns)}. "
            "Add what is missing, or name the columns with --columns."
        )
    return found


def _column_to_json(column: Column) -> dict[str, Any]:
    """Without the defaults, since a table may have thousands of columns."""
    usual = Column("", Reading(""))
    value, defaults = (vars(each) | each.reading._asdict() for each in (column, usual))
    del value["reading"]
    return {
        name: list(each) if isinstance(each, tuple) else each
        for name, each in value.items()
        if each != defaults[name]
    }


def _column_from_json(value: dict[str, Any]) -> Column:
    rest: dict[str, Any] = {
        name: _texts(each) if isinstance(each, list) else each for name, each in dict(value).items()
    }
    reading = Reading(**{name: rest.pop(name) for name in Reading._fields if name in rest})
    column = Column(reading=reading, **rest)
    lists = column.cycles, column.categories, column.strays, reading.missing
    if not (
        isinstance(column.name, str)
        and all(
            isinstance(each, bool) for each in (column.marks_gaps, column.marks_bounds, reading.keeps_case)
        )
        and all(isinstance(each, tuple) for each in lists)
        and (reading.kind == NUMBER or not column.marks_bounds)
        and reading.kind in KINDS
        and reading.notation in (None, *NOTATIONS.get(reading.kind, NOTATIONS[NUMBER]))
        and math.isfinite(column.mean)
        and 0 < column.deviation < math.inf
        and set(column.cycles) <= set(CYCLES)
    ):
        raise ValueError(f"the column {column.name!r} is not valid")
    return column


def _texts(values: list[Any]) -> tuple[str, ...]:
    if not isinstance(values, list) or not all(isinstance(each, str) for each in values):
        raise TypeError("a list of texts was expected")
    return tuple(values)
