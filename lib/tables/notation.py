"""What a column's cells say about its kind, and about 1.234 and 01/02/2024."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from howdah.lib.errors import HowdahError
from howdah.lib.tables import cells as text
from howdah.lib.tables.arrow import from_numpy
from howdah.lib.tables.columns import NOTATIONS, NUMBER, READERS, TIME, TRUTH, Reading
from howdah.lib.tables.options import ReadingOptions

_FLAGS = {NUMBER: "decimal", TIME: "dates"}


@dataclass
class Evidence:
    """Counts of cells: "present", those of each kind, and those that only one notation can read."""

    counts: Counter[str] = field(default_factory=Counter)
    ambiguous: dict[str, str] = field(default_factory=dict)  # an example, by kind

    def add(self, other: "Evidence") -> None:
        self.counts.update(other.counts)
        self.ambiguous = other.ambiguous | self.ambiguous

    def shown_notation(self, kind: str) -> str | None:
        """The one that the cells show, if nearly all agree."""
        first, second = sorted(NOTATIONS[kind], key=lambda each: -self.counts[each])
        return first if self.counts[first] > 9 * self.counts[second] else None


def evidence_of(cells: pa.Array, missing: tuple[str, ...] = text.MISSING) -> Evidence:
    found, evidence = text.distinct(cells), Evidence()
    present = ~Reading(NUMBER, missing=missing).is_missing(found.texts)
    texts, counts = found.texts.filter(from_numpy(present)), found.counts[present]
    evidence.counts["present"] = int(counts.sum())
    if not text.is_text(cells):
        is_time = pa.types.is_temporal(cells.type) and not pa.types.is_duration(cells.type)
        evidence.counts[TIME if is_time else TRUTH if cells.type == pa.bool_() else NUMBER] = int(
            counts.sum()
        )
        return evidence
    for kind, read in READERS.items():
        first, second = read(texts)
        in_first, in_second = ~np.isnan(first), ~np.isnan(second)
        masks = in_first | in_second, in_first & ~in_second, in_second & ~in_first
        for name, mask in zip((kind, *NOTATIONS[kind]), masks, strict=True):
            evidence.counts[name] = int(counts[mask].sum())
        if len(unclear := np.flatnonzero(in_first & in_second & (first != second))):
            evidence.ambiguous[kind] = texts[int(unclear[0])].as_py()
        texts, counts = texts.filter(from_numpy(~masks[0])), counts[~masks[0]]
    evidence.counts[TRUTH] = int(counts[~np.isnan(text.read_truths(texts))].sum())
    evidence.counts[NUMBER] += int(counts[text.matches(texts, r"(?i)[-+]?(inf|infinity|∞)")].sum())
    return evidence


def pooled(evidence: Iterable[Evidence]) -> Evidence:
    total = Evidence()
    for each in evidence:
        total.add(each)
    return total


def known_notation(kind: str, own: Evidence, table: Evidence, options: ReadingOptions) -> str | None:
    """The option; or else what the column shows; or, if it shows nothing, what the other columns do."""
    is_silent = not any(own.counts[each] for each in NOTATIONS[kind])
    return getattr(options, _FLAGS[kind]) or (table if is_silent else own).shown_notation(kind)


def settled_notation(
    name: str, kind: str, own: Evidence, table: Evidence, options: ReadingOptions
) -> str | None:
    if kind not in NOTATIONS:
        return None
    notation, (first, second) = known_notation(kind, own, table, options), NOTATIONS[kind]
    if notation is None and kind in own.ambiguous:
        raise HowdahError(
            f"{own.ambiguous[kind]!r} in the column {name!r} can be read in two ways, and the other values "
            f"do not settle it; give --{_FLAGS[kind]} {first} or --{_FLAGS[kind]} {second}."
        )
    return notation or max(first, second, key=lambda each: own.counts[each])


def notations_of(
    sample: pa.RecordBatch, kinds: Mapping[str, str], options: ReadingOptions
) -> dict[str, str | None]:
    """For the columns whose `kinds` are given, where the sample or the options show one."""
    evidence = {
        name: evidence_of(sample[name])
        for name, kind in kinds.items()
        if kind in NOTATIONS and text.is_text(sample[name])
    }
    table = pooled(evidence.values())
    return {name: known_notation(kinds[name], own, table, options) for name, own in evidence.items()}
