"""The tally of files or rows that could not be used."""

import heapq
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from howdah.lib.wording import counted

MOST_NAMED = 100
MOST_SHOWN = 5


class Skipped(NamedTuple):
    """A count, and the first few by path or by row number. JSON carries it as a list."""

    total: int = 0
    named: Sequence[Sequence[Any]] = ()  # (path or row number, reason)

    @classmethod
    def joined(cls, tallies: Iterable[Sequence[Any]]) -> "Skipped":
        total, named = 0, list[tuple[Any, ...]]()
        for count, more in tallies:
            total, named = total + count, heapq.nsmallest(MOST_NAMED, [*named, *map(tuple, more)])
        return cls(total, named)

    def __str__(self) -> str:
        are_rows = any(isinstance(place, int) for place, _ in self.named)
        examples = "; ".join(
            f"row {place:,} ({reason})" if are_rows else f"{place!r} ({reason})"
            for place, reason in self.named[:MOST_SHOWN]
        )
        count = counted(self.total, "row" if are_rows else "file")
        return f"{count}{', such as' if self.total > MOST_SHOWN else ':'} {examples}"
