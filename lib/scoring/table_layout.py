"""How one table holds what a model needs: under which names, and in which notations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, Self

import numpy as np
import pyarrow as pa

from howdah.lib.errors import HowdahError
from howdah.lib.progress import log
from howdah.lib.scoring.predictions import answer_names
from howdah.lib.scoring.table_inputs import TableInputs
from howdah.lib.tables.cells import distinct, is_plain, is_text, matches
from howdah.lib.tables.columns import NOTATIONS, NUMBER, READERS, TIME
from howdah.lib.tables.names import find_columns
from howdah.lib.tables.notation import evidence_of, known_notation, pooled
from howdah.lib.tables.options import ReadingOptions
from howdah.lib.tables.preparation import TablePreparation

ROW = "row"
KEPT_PREFIX = "source_"
SAMPLE_ROWS = 2_000
MOST_BATCHES_SAMPLED = 32


@dataclass(frozen=True)
class TableLayout:
    """The driver works this out once, so that all tasks read alike."""

    preparation: TablePreparation  # the model's, with the table's names and notations
    kept: dict[str, str]  # the name in the predictions, by column
    unsettled: dict[str, str]  # the kinds of the columns whose notation nothing has shown
    has_points: bool

    @classmethod
    def of(
        cls,
        preparation: TablePreparation,
        inputs: TableInputs,
        options: ReadingOptions,
        keep: Sequence[str],
        with_target: bool,
    ) -> Self:
        batches = islice(inputs.batches(), MOST_BATCHES_SAMPLED)
        if (first := next(batches, None)) is None:
            raise HowdahError(f"{inputs.location} has no rows; check the path, --header and --skip-lines.")
        sample = first.slice(0, SAMPLE_ROWS)
        ours = [*preparation.columns, *[preparation.target_column] * with_target]
        names = _names(preparation, inputs, with_target)
        columns = [replace(column, name=names[column.name]) for column in ours]
        _require_plain(sample.schema, [column.name for column in columns], "the model needs single values")
        kinds = {each.name: each.reading.kind for each in columns if each.reading.kind in NOTATIONS}
        kinds = {name: kind for name, kind in kinds.items() if is_text(sample[name])}
        notations = _notations(kinds, inputs, options, chain([sample, first], batches))
        unsettled = {name: kind for name, kind in kinds.items() if name not in notations}
        notations |= {name: NOTATIONS[kind][0] for name, kind in unsettled.items()}
        columns = [
            replace(each, reading=each.reading._replace(notation=notations[each.name]))
            if each.name in notations
            else each
            for each in columns
        ]
        target = columns.pop() if with_target else preparation.target_column
        adapted = replace(preparation, columns=tuple(columns), target_column=target)
        return cls(adapted, _kept(keep, inputs, len(preparation.classes)), unsettled, inputs.has_points)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"preparation": self.preparation.to_json()}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        return replace(cls(**value), preparation=TablePreparation.from_json(value["preparation"]))

    def refuse_doubt(self, batch: pa.RecordBatch) -> None:
        """The training table's notation is no guide: this one may have been saved elsewhere."""
        for name, kind in self.unsettled.items():
            if cell := _doubtful(batch[name], kind, self.has_points):
                flag, (first, second) = "--decimal" if kind == NUMBER else "--dates", NOTATIONS[kind]
                raise HowdahError(
                    f"{cell!r} in the column {name!r} can be read in two ways, and the first rows do not "
                    f"settle it; give {flag} {first} or {flag} {second}."
                )


def require_fit_for_csv(layout: TableLayout, inputs: TableInputs) -> None:
    if layout.kept:
        _require_plain(next(inputs.batches()).schema, list(layout.kept), "a CSV cannot, so write Parquet")


def _require_plain(schema: pa.Schema, names: Sequence[str], why: str) -> None:
    for name in names:
        if not is_plain(kind := schema.field(name).type):
            raise HowdahError(f"The column {name!r} holds {kind}; {why}.")


def _names(preparation: TablePreparation, inputs: TableInputs, with_target: bool) -> dict[str, str]:
    """The table's column for each of the model's."""
    if not inputs.lacks_target:
        return preparation.require(inputs.columns, inputs.location, with_target=with_target)
    cause = f"{inputs.location} has no header and one column too few"
    if with_target:
        raise HowdahError(f"{cause}; add the target, column {preparation.target}, or use `howdah predict`.")
    log.warning("%s, so the target is taken to be left out.", cause)
    target = int(preparation.target)
    own = {
        str(int(name) + 1) if name.isdecimal() and int(name) >= target else name: name
        for name in inputs.columns
    }
    return {name: own[found] for name, found in preparation.require(list(own), inputs.location).items()}


def _notations(
    kinds: dict[str, str], inputs: TableInputs, options: ReadingOptions, samples: Iterator[pa.RecordBatch]
) -> dict[str, str | None]:
    """Reads on for as long as a column is in doubt: a log's first rows may all be from 01/02/2024."""
    asked = {NUMBER: options.decimal, TIME: options.dates}
    packed = {name: each.notation for name, each in inputs.readings.items() if each.kind == kinds.get(name)}
    found = packed | {name: asked[kind] for name, kind in kinds.items() if asked[kind]}
    rest = {name: kind for name, kind in kinds.items() if name not in found}
    while rest and (sample := next(samples, None)):
        evidence = {name: evidence_of(sample[name]) for name in rest}
        table = pooled(evidence.values())
        for name, kind in list(rest.items()):
            if notation := known_notation(kind, evidence[name], table, options):
                found[name] = notation
            if notation or not _needs_settling(sample[name], kind, inputs.has_points):
                del rest[name]
    return found


def _needs_settling(cells: pa.Array, kind: str, has_points: bool) -> bool:
    if kind == NUMBER:
        return bool(_doubtful(cells, kind, has_points))
    # Even 01/01/2024, which is in no doubt only by chance.
    return bool(matches(distinct(cells).texts, r".*\b\d\d?[-/]\d\d?[-/]\d\d.*").any())


def _doubtful(cells: pa.Array, kind: str, has_points: bool) -> str | None:
    """A cell that the two notations read differently."""
    if kind == NUMBER:
        text = bytes(cells.buffers()[2] or b"")
        if b"," not in text and (has_points or b"." not in text):
            return None
    texts = distinct(cells).texts
    first, second = READERS[kind](texts)
    doubtful = (first != second) & ~np.isnan(first) & ~np.isnan(second)
    if kind == NUMBER and has_points:
        doubtful &= matches(texts, ".*,.*")
    return str(texts[int(doubtful.argmax())]) if doubtful.any() else None


def _kept(keep: Sequence[str], inputs: TableInputs, classes: int) -> dict[str, str]:
    """Names that differ only in letter case are one name to Spark and Hive."""
    columns = dict.fromkeys(find_columns(keep, inputs.columns, "--keep", inputs.location))
    taken, wanted, kept = {ROW, *answer_names(classes)}, {name.lower() for name in columns}, {}
    for column in columns:
        name = column
        while name.lower() in taken or (name != column and name.lower() in wanted):
            name = KEPT_PREFIX + name
        taken.add(name.lower())
        kept[column] = name
        if name != column:
            log.warning("The column %r is kept as %r, since its name is taken.", column, name)
    return kept
