"""From a sample of the training rows to a preparation: each column's kind, scale and categories."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah.lib.errors import HowdahError
from howdah.lib.tables import cells as text
from howdah.lib.tables.arrow import from_numpy, to_numpy
from howdah.lib.tables.columns import CATEGORY, CYCLES, NUMBER, TIME, TRUTH, Column, Reading
from howdah.lib.tables.dataset import ROW
from howdah.lib.tables.notation import evidence_of, pooled, settled_notation
from howdah.lib.tables.options import TableOptions
from howdah.lib.tables.preparation import TablePreparation
from howdah.lib.tables.survey import missing_labels
from howdah.lib.tables.times import DAY
from howdah.lib.wording import some_of

MOST_CATEGORIES = 100  # of one column
CATEGORIES_IN_ALL = 4_000
WILD = 100  # times the range of the usual values, beyond which a value has no say in the scale
ROW_NUMBERS = "row numbers or ids"
_ID = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid))|.*[a-z](Id|ID)")
_COUNTER = re.compile(
    r"(?i)index|idx|no\.?|nr\.?|#|key|row([ _]?(no|num|number))?|unnamed: 0|__index_level_0__"
)


class UselessError(Exception):
    """The column is left out, for this reason."""


@dataclass
class Fitting:
    sample: (
        pa.Table | pa.RecordBatch
    )  # in any order, with `ROW`; rows that are held out only settle notations
    is_training: np.ndarray
    options: TableOptions  # with its columns resolved
    has_points: bool
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by column
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._missing = missing_labels(self.options)

    def fit(self, goal: TablePreparation) -> TablePreparation:
        names = [name for name in self.sample.schema.names if name not in (ROW, goal.target)]
        readings = self._readings(names, [] if goal.classes else [goal.target])
        worded = sum(reading.kind == CATEGORY for reading in readings.values())
        self._most_categories = max(8, min(MOST_CATEGORIES, CATEGORIES_IN_ALL // max(1, worded)))
        columns = self._columns({name: readings[name] for name in names})
        if not columns:  # then a column that counts the rows is what the target depends on
            counters = [name for name, reason in self.left_out.items() if reason == ROW_NUMBERS]
            self.options = replace(self.options, as_number=tuple(counters))
            columns = self._columns({name: readings[name] for name in counters})
        if not columns:
            found = "; ".join(described(self.left_out)) or "there are no others"
            raise HowdahError(
                f"No column can be an input ({found}); check the table, --drop and --separator."
            )
        target = goal.target_column
        if not goal.classes:
            # With a notation it reads every number, as it did when the rows were counted.
            reading = readings[goal.target]._replace(notation=readings[goal.target].notation or "point")
            target = self._scaled(goal.target, reading, reading.values(self._cells(goal.target))[0])
        return replace(goal, columns=columns, target_column=target)

    def _cells(self, name: str, rows: np.ndarray | None = None) -> pa.Array:
        """By default those of the training rows."""
        cells = self.sample[name]
        return (cells if isinstance(cells, pa.Array) else cells.combine_chunks()).filter(
            from_numpy(self.is_training if rows is None else rows)
        )

    def _readings(self, names: list[str], targets: list[str]) -> dict[str, Reading]:
        kinds, evidence = {}, {}
        for name in names + targets:
            evidence[name] = own = evidence_of(self._cells(name), self._missing)
            is_number = name in (*self.options.as_number, *targets)
            kinds[name] = NUMBER if is_number else CATEGORY if name in self.options.as_category else own.kind
            if kinds[name] != CATEGORY:
                own.add(evidence_of(self._cells(name, ~self.is_training), self._missing))
            elif 2 * own.counts[NUMBER] >= own.present > 0 and name not in self.options.as_category:
                self.warnings.append(
                    f"The column {name!r} mixes numbers and words, so it is read as categories; "
                    "--as-number takes the words for missing instead."
                )
        table = pooled(evidence[name] for name, kind in kinds.items() if kind != CATEGORY)
        return {
            name: Reading(
                kind,
                settled_notation(name, kind, evidence[name], table, self.options, self.has_points),
                self._missing,
            )
            for name, kind in kinds.items()
        }

    def _columns(self, readings: dict[str, Reading]) -> tuple[Column, ...]:
        columns = []
        for name, reading in readings.items():
            try:
                columns.append(
                    self._category(name) if reading.kind == CATEGORY else self._quantity(name, reading)
                )
                self.left_out.pop(name, None)
            except UselessError as reason:
                self.left_out[name] = str(reason)
        return tuple(columns)

    def _quantity(self, name: str, reading: Reading) -> Column:
        values, _ = reading.values(self._cells(name))
        present = values[~np.isnan(values)]
        if not len(present):
            raise UselessError("empty")
        if (
            present.min() == present.max()
            and len(present) == len(values)
            and name not in self.options.as_number
        ):
            raise UselessError("constant")
        if (
            reading.kind == NUMBER
            and name not in self.options.as_number
            and (present == present.round()).all()
        ):
            if _counts_rows(name, values, to_numpy(self._cells(ROW))):
                raise UselessError(ROW_NUMBERS)
            if _ID.fullmatch(name):
                return self._category(name)
        cycles = _cycles(present) if reading.kind == TIME else ()
        return replace(
            self._scaled(name, reading, present), cycles=cycles, marks_gaps=len(present) < len(values)
        )

    def _scaled(self, name: str, reading: Reading, values: np.ndarray) -> Column:
        usual = _usual(np.sort(values))  # sorted, so that sums do not depend on the order of the rows
        if wild := len(values) - len(usual):
            example = values.max() if values.max() > usual.max() else values.min()
            self.warnings.append(
                f"The column {name!r} has values far from the rest, such as {example:g} ({wild:,} seen). "
                "They are clipped, and do not affect its scale; if they are placeholders, give --missing."
            )
        unit = float(np.abs(usual).max()) or 1.0  # so that squares neither overflow nor vanish
        deviation = float((usual / unit).std()) * unit if usual.min() < usual.max() else 0
        return Column(name, reading, float((usual / unit).mean()) * unit, deviation or unit)

    def _category(self, name: str) -> Column:
        found = text.distinct(self._cells(name))
        labels = pc.dictionary_encode(text.labels(found.texts))
        counts = np.bincount(to_numpy(labels.indices), found.counts).astype(np.int64)
        is_missing = text.is_among(labels.dictionary, self._missing)
        words, gaps, counts = (
            labels.dictionary.filter(from_numpy(~is_missing)),
            counts[is_missing].sum(),
            counts[~is_missing],
        )
        is_asked = name in self.options.as_category
        if len(words) + bool(gaps) < 2:
            raise UselessError("constant" if len(words) else "empty")
        if not is_asked and _are_truths(words):
            return self._quantity(name, Reading(TRUTH, None, self._missing))
        singles = np.count_nonzero(counts == 1)
        if not is_asked and (singles == counts.sum() > 3 or 20 < 2 * singles > counts.sum()):
            raise UselessError("ids or free text")
        least = 1 if is_asked or counts.sum() < 100 else max(2, counts.sum() // 5000)
        by_label = to_numpy(pc.sort_indices(words))
        commonest = by_label[np.argsort(-counts[by_label], kind="stable")][: self._most_categories]
        kept = words.take(from_numpy(commonest[counts[commonest] >= least])).to_pylist()
        if not kept:
            raise UselessError("ids or free text")
        return Column(
            name, Reading(CATEGORY, None, self._missing), categories=tuple(sorted(kept + [""] * bool(gaps)))
        )


def described(left_out: dict[str, str]) -> list[str]:
    names = defaultdict(list)
    for name, reason in left_out.items():
        names[reason].append(name)
    return [f"{some_of(each, 10)} ({reason})" for reason, each in names.items()]


def _counts_rows(name: str, values: np.ndarray, rows: np.ndarray) -> bool:
    if _COUNTER.fullmatch(name):
        return len(np.unique(values)) > 0.9 * len(values)
    return len(values) >= 8 and any((values == rows + first).all() for first in (0, 1))


def _are_truths(words: pa.Array) -> bool:
    """Letters count only in pairs: F beside N, or alone beside blanks, means something else."""
    if len(words) > 10:
        return False
    labels = set(words.to_pylist())
    letters = labels & set("tfyn")
    return labels <= {*text.TRUE, *text.FALSE, "0", "1"} and letters in (set(), set("tf"), set("yn"))


def _usual(values: np.ndarray) -> np.ndarray:
    """Sorted values, less those wildly far from the middle 98%, or from all but the extremes of a few."""
    ordered = values / 4  # so that differences cannot overflow
    if len(ordered) < 5:
        return values
    spared = max(1, len(ordered) // 100)
    low, high = ordered[spared], ordered[-1 - spared]
    if low == high:  # a sparse column: its few other values are what matters
        others = np.sort(np.abs(ordered[ordered != low] - low))
        reach = others[(len(others) - 1) // 2] if len(others) else 0
    else:
        reach = high - low
    beyond = np.maximum(low - values / 4, values / 4 - high)
    return values[beyond / WILD <= reach]


def _cycles(seconds: np.ndarray) -> tuple[str, ...]:
    """Those that the times go round, and meet at more than one point."""
    span = np.ptp(seconds)
    cycles = [
        name for name in ("week", "year") if span > 0.9 * CYCLES[name] and np.ptp(seconds % CYCLES[name])
    ]
    return tuple(["day"] * bool(np.ptp(seconds % DAY)) + cycles)
