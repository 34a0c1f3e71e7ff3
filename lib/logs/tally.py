"""What was left out of a log, and why."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Self

MOST_EXAMPLES = 3


@dataclass
class Tally:
    """Records by the reason for which they were dropped. Added in order, tallies keep the first examples."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)  # such as "walk.csv:12"

    @property
    def total(self) -> int:
        return self.counts.total()

    def drop(self, reason: str, count: int, examples: Iterable[str] = ()) -> None:
        """Only the examples that are kept are asked for, so they may be slow to find."""
        if count:
            self.counts[reason] += int(count)
            kept = self.examples.setdefault(reason, [])
            kept += islice(examples, MOST_EXAMPLES - len(kept))

    def add(self, other: "Tally") -> None:
        for reason, count in other.counts.items():
            self.drop(reason, count, other.examples[reason])

    def __add__(self, other: "Tally") -> "Tally":
        both = Tally()
        both.add(self)
        both.add(other)
        return both

    def lines(self) -> list[str]:
        """One for each reason, the commonest first: `12 with a missing value (walk.csv:7, walk.csv:9)`."""
        return [
            f"{count:,} {reason}"
            + (f" ({', '.join(self.examples[reason])})" if self.examples[reason] else "")
            for reason, count in self.counts.most_common()
        ]

    def to_json(self) -> dict[str, Any]:
        return {why: {"count": count, "examples": self.examples[why]} for why, count in self.counts.items()}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        tally = cls()
        for reason, found in value.items():
            tally.drop(reason, found["count"], found["examples"])
        return tally
