"""What `evaluate` and `predict` both count."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from howdah.lib.progress import log
from howdah.lib.scoring.verdicts import Verdicts
from howdah.lib.skipped import MOST_SHOWN, Skipped


@dataclass
class Tally:
    """`vars` of it is JSON."""

    inputs: int = 0  # images, or numbered rows
    skipped: Skipped = field(default_factory=Skipped)  # of those
    unseen: Counter[str] = field(default_factory=Counter)
    misfits: int = 0  # lines that are no rows
    first_misfits: list[str] = field(default_factory=list)

    def record(self, verdicts: Verdicts) -> None:
        misfits = verdicts.misfits
        self._add(len(verdicts.errors) - len(misfits), verdicts.skipped, verdicts.unseen)
        self._add_misfits(len(misfits), misfits[:MOST_SHOWN].to_pylist())

    @classmethod
    def joined(cls, parts: Iterable[dict[str, Any]], count_from_one: bool) -> Self:
        """With `count_from_one`, each part numbered its rows as if it were the first."""
        total = cls()
        for part in parts:
            count, named = part["skipped"]
            if count_from_one:
                named = [(total.inputs + row, reason) for row, reason in named]
            total._add(part["inputs"], Skipped(count, named), part["unseen"])
            total._add_misfits(part["misfits"], part["first_misfits"])
        return total

    def warn_of_table(self) -> None:
        if self.misfits:
            lines = "1 line" if self.misfits == 1 else f"{self.misfits:,} lines"
            log.warning("%s did not fit the table: %s.", lines, "; ".join(self.first_misfits))
        if self.unseen:
            log.warning(
                "Categories that are new, or were rare in training, all count as one: %s%s.",
                ", ".join(f"{count:,} in {name!r}" for name, count in self.unseen.most_common(MOST_SHOWN)),
                ", and more in other columns" * (len(self.unseen) > MOST_SHOWN),
            )

    def _add(self, inputs: int, skipped: Skipped, unseen: Mapping[str, int]) -> None:
        self.inputs += inputs
        self.skipped = Skipped.joined([self.skipped, skipped])
        self.unseen.update(unseen)

    def _add_misfits(self, count: int, first: list[str]) -> None:
        self.misfits += count
        self.first_misfits = (self.first_misfits + first)[:MOST_SHOWN]
