"""What a column's cells say about its kind, and about 1.234 and 01/02/2024."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah.lib.errors import HowdahError
from howdah.lib.tables import cells as text
from howdah.lib.tables.arrow import from_numpy
from howdah.lib.tables.columns import CATEGORY, NOTATIONS, NUMBER, READERS, TIME, Reading
from howdah.lib.tables.options import ReadingOptions

_FLAGS = {NUMBER: "decimal", TIME: "dates"}


@dataclass
class Evidence:
    """Counts of cells: numbers, times and words; those that only one notation reads; and distinct ones."""

    counts: Counter[str] = field(default_factory=Counter)
    ambiguous: dict[str, str] = field(default_factory=dict)  # by kind, the least such cell

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        return cls(Counter(value["counts"]), value["ambiguous"])

    def add(self, other: "Evidence") -> None:
        self.counts.update(other.counts)
        for kind, example in other.ambiguous.items():
            self.ambiguous[kind] = min(example, self.ambiguous.get(kind, example))

    @property
    def present(self) -> int:
        return self.counts[NUMBER] + self.counts[TIME] + self.counts["word"]

    @property
    def kind(self) -> str:
        """Numbers and times may have strays among them: a few, or a few words over and over."""
        kind = max(NUMBER, TIME, key=lambda each: self.counts[each])
        fitting, variety = self.counts[kind], self.counts[f"distinct {kind}"]
        strays = self.present - fitting
        are_few = strays <= fitting / 9 or (strays == 1 and fitting > 2)
        are_placeholders = variety > 10 * max(1, self.counts["distinct word"])
        return kind if fitting and (are_few or are_placeholders) else CATEGORY

    def shown_notation(self, kind: str) -> str | None:
        """The one that the cells show, if nearly all agree."""
        first, second = sorted(NOTATIONS[kind], key=lambda each: -self.counts[each])
        return first if self.counts[first] > 9 * self.counts[second] else None


def evidence_of(cells: pa.Array, missing: tuple[str, ...] = text.MISSING) -> Evidence:
    found, evidence = text.distinct(cells), Evidence()
    texts, counts, tally = found.texts, found.counts, evidence.counts
    for kind, read in READERS.items():
        first, second = read(texts)
        if not text.is_text(cells):  # a stored 1.234 is in no doubt
            second = first
        in_first, in_second = ~np.isnan(first), ~np.isnan(second)
        fits, is_unclear = in_first | in_second, in_first & in_second & (first != second)
        for name, mask in zip(
            (kind, *NOTATIONS[kind]), (fits, fits & ~in_second, fits & ~in_first), strict=True
        ):
            tally[name] = int(counts[mask].sum())
        tally[f"distinct {kind}"] = int(fits.sum())
        if is_unclear.any():
            evidence.ambiguous[kind] = pc.min(texts.filter(from_numpy(is_unclear))).as_py()
        texts, counts = texts.filter(from_numpy(~fits)), counts[~fits]
        if not len(texts):
            return evidence
    is_word = ~Reading(NUMBER, missing=missing).is_missing(texts)
    is_infinite = text.matches(texts, r"(?i)[-+]?(inf|infinity|∞)")
    tally[NUMBER] += int(counts[is_infinite].sum())
    is_word &= ~is_infinite
    tally["word"], tally["distinct word"] = int(counts[is_word].sum()), int(is_word.sum())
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
    name: str, kind: str, own: Evidence, table: Evidence, options: ReadingOptions, has_points: bool
) -> str | None:
    """`has_points` says that the file is of a sort in which 1.234 is never a thousand."""
    if kind not in NOTATIONS:
        return None
    notation, (first, second) = known_notation(kind, own, table, options), NOTATIONS[kind]
    if notation is None and (example := own.ambiguous.get(kind)):
        if kind == NUMBER and has_points and "." in example and not own.counts["comma"]:
            return "point"
        raise HowdahError(
            f"{example!r} in the column {name!r} can be read in two ways, and the other values "
            f"do not settle it; give --{_FLAGS[kind]} {first} or --{_FLAGS[kind]} {second}."
        )
    return notation
