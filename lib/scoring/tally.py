"""What `evaluate` and `predict` both count."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from howdah.lib.progress import log
from howdah.lib.scoring.verdicts import Verdicts
from howdah.lib.skipped import MOST_SHOWN, Skipped
from howdah.lib.wording import counted


@dataclass
class Tally:
    """`vars` of it is JSON."""

    inputs: int = 0  # images, or rows
    skipped: Skipped = field(default_factory=Skipped)  # of those
    unseen: Counter[str] = field(default_factory=Counter)
    filled: Counter[str] = field(default_factory=Counter)
    empty: int = 0  # rows with no values, which are not among `inputs`

    def record(self, verdicts: Verdicts) -> None:
        self._add(len(verdicts.errors), verdicts.skipped, verdicts._asdict())

    @classmethod
    def joined(cls, parts: Iterable[dict[str, Any]], count_from_one: bool) -> Self:
        """With `count_from_one`, each part numbered its rows as if it were the first."""
        total = cls()
        for part in parts:
            count, named = part["skipped"]
            if count_from_one:
                named = [(total.inputs + row, reason) for row, reason in named]
            total._add(part["inputs"], Skipped(count, named), part)
        return total

    @property
    def of_table(self) -> dict[str, Any]:
        """The fields that a table adds to a result."""
        return {"unseen": dict(self.unseen), "filled": dict(self.filled), "empty_rows": self.empty}

    def warn_of_table(self) -> None:
        if self.empty:
            rows = counted(self.empty, "row")
            log.warning("Passed over %s with no values; row numbers do not count such rows.", rows)
        if self.unseen:
            log.warning(
                "Categories that are new, or were rare in training, all count as one: %s.",
                _by_column(self.unseen),
            )
        if self.filled:
            log.warning("Cells that cannot be read were filled, as in training: %s.", _by_column(self.filled))

    def _add(self, inputs: int, skipped: Skipped, rest: dict[str, Any]) -> None:
        self.inputs += inputs
        self.skipped = Skipped.joined([self.skipped, skipped])
        self.unseen.update(rest["unseen"])
        self.filled.update(rest["filled"])
        self.empty += rest["empty"]


def _by_column(cells: Counter[str]) -> str:
    shown = ", ".join(f"{count:,} in {name!r}" for name, count in cells.most_common(MOST_SHOWN))
    return shown + ", and more in other columns" * (len(cells) > MOST_SHOWN)
