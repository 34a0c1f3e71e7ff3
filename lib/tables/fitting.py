"""From a sample of the training rows to a preparation: each column's kind, scale and categories."""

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
from howdah.lib.tables.identifiers import are_codes, counts_rows, is_id
from howdah.lib.tables.letter_case import are_genotypes, case_variants
from howdah.lib.tables.notation import evidence_of, pooled, settled_notation
from howdah.lib.tables.numbers import are_bounds
from howdah.lib.tables.options import TableOptions
from howdah.lib.tables.preparation import TablePreparation
from howdah.lib.tables.survey import missing_labels
from howdah.lib.tables.times import DAY
from howdah.lib.wording import some_of

MOST_CATEGORIES = 100  # of one column
CATEGORIES_IN_ALL = 4_000
WILD = 100  # times the range of the usual values, beyond which a value has no say in the scale
ROW_NUMBERS = "row numbers or ids"
MOST_STRAYS = 100  # spellings that a column remembers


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
        cells, is_asked = self._cells(name), name in self.options.as_number
        values, unreadable = reading.values(cells)
        gaps = np.isnan(values)
        present = values[~gaps]
        strays = _strays(cells.filter(from_numpy(unreadable))) if unreadable.any() else ()
        if not len(present):
            if not is_asked:
                raise UselessError("empty")
            return Column(name, reading, marks_gaps=True, strays=strays)
        has_bounds = reading.kind == NUMBER and _has_bounds(cells, gaps)
        if present.min() == present.max() and not has_bounds:
            if (
                gaps.any()
            ):  # a tick or a blank, so a gap is the opposite: it is filled with 0, beside 0 with 1
                value = float(present[0])
                return Column(name, reading, float(not value), abs(value) or 1.0, strays=strays)
            if not is_asked:
                raise UselessError("constant")
        if reading.kind == NUMBER and not is_asked and (present == present.round()).all():
            if counts_rows(name, values, to_numpy(self._cells(ROW))):
                raise UselessError(ROW_NUMBERS)
            if are_codes(name, cells, present):
                return self._category(name)
        return replace(
            self._scaled(name, reading, present),
            cycles=_cycles(present) if reading.kind == TIME else (),
            marks_gaps=bool(gaps.any()),
            marks_bounds=has_bounds,
            strays=strays,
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
        cells, is_asked = self._cells(name), name in self.options.as_category
        variants = self._case_variants(cells)
        keeps_case = name in self.options.keep_case or are_genotypes(variants)
        reading = Reading(CATEGORY, None, self._missing, keeps_case)
        words, counts = _labelled(cells, reading)
        has_gaps = bool(counts.sum() < len(cells))
        if not is_asked and len(words) + has_gaps < 2:
            raise UselessError("constant" if len(words) else "empty")
        if not is_asked and not keeps_case and _are_truths(words):
            return self._quantity(name, Reading(TRUTH, None, self._missing))
        singles = np.count_nonzero(counts == 1)
        if not is_asked and (singles == counts.sum() > 3 or 20 < 2 * singles > counts.sum()):
            raise UselessError("ids or free text")
        least = 1 if is_asked or counts.sum() < 100 else max(2, counts.sum() // 5000)
        kept = _commonest(words, counts, min(self._most_categories, int((counts >= least).sum())))
        if not kept and not is_asked:
            raise UselessError("ids or free text")
        if variants and not keeps_case:
            merged = some_of([" = ".join(each) for each in variants.values()])
            self.warnings.append(
                f"In the column {name!r}, spellings that differ only in case are one category: {merged}. "
                "--keep-case keeps them apart."
            )
        if is_id(name) and len(words) >= 10 and not self.options.split_by_group:
            self.warnings.append(
                f"The ids in the column {name!r} repeat, so rows of one id may be both trained on and "
                "tested, and scores may be too good for new ids; --split-by-group keeps each in one split."
            )
        return Column(name, reading, categories=("",) * has_gaps + kept)

    def _case_variants(self, cells: pa.Array) -> dict[str, list[str]]:
        words, counts = _labelled(cells, Reading(CATEGORY, None, self._missing, keeps_case=True))
        if len(pc.unique(pc.utf8_lower(words))) == len(words):
            return {}
        return case_variants(dict(zip(words.to_pylist(), counts.tolist(), strict=True)))


def described(left_out: dict[str, str]) -> list[str]:
    names = defaultdict(list)
    for name, reason in left_out.items():
        names[reason].append(name)
    return [f"{some_of(each, 10)} ({reason})" for reason, each in names.items()]


def _labelled(cells: pa.Array, reading: Reading) -> tuple[pa.Array, np.ndarray]:
    """The different labels that are not missing, and their counts."""
    found = text.distinct(cells)
    labels = pc.dictionary_encode(reading.labels(found.texts))
    counts = np.bincount(to_numpy(labels.indices), found.counts).astype(np.int64)
    is_present = ~text.is_among(pc.utf8_lower(labels.dictionary), reading.missing)
    return labels.dictionary.filter(from_numpy(is_present)), counts[is_present]


def _commonest(labels: pa.Array, counts: np.ndarray, most: int) -> tuple[str, ...]:
    by_label = to_numpy(pc.sort_indices(labels))
    places = by_label[np.argsort(-counts[by_label], kind="stable")][:most]
    return tuple(sorted(labels.take(from_numpy(places)).to_pylist()))


def _strays(cells: pa.Array) -> tuple[str, ...]:
    return _commonest(*_labelled(cells, Reading(CATEGORY, missing=())), MOST_STRAYS)


def _has_bounds(cells: pa.Array, gaps: np.ndarray) -> bool:
    return text.is_text(cells) and bool((are_bounds(cells) & ~gaps).any())


def _are_truths(words: pa.Array) -> bool:
    """F beside N, or either alone beside blanks, means something else."""
    if len(words) > 10:
        return False
    labels = set(words.to_pylist())
    letters = labels & set("tfyn")
    return labels <= {*text.TRUE, *text.FALSE, "0", "1"} and letters in map(set, ("", "t", "y", "tf", "yn"))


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
