"""What `evaluate` and `predict` both count."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from howdah.lib.scoring.verdicts import Verdicts
from howdah.lib.skipped import Skipped


@dataclass
class Tally:
    inputs: int = 0
    skipped: Skipped = field(default_factory=Skipped)
    unseen: Counter[str] = field(default_factory=Counter)

    def record(self, verdicts: Verdicts) -> None:
        self._add(len(verdicts.errors), verdicts.skipped, verdicts.unseen)

    def to_json(self) -> dict[str, Any]:
        return {"inputs": self.inputs, "skipped": self.skipped, "unseen": self.unseen}

    @classmethod
    def joined(cls, parts: Iterable[dict[str, Any]], count_from_one: bool) -> Self:
        """With `count_from_one`, each part numbered its rows as if it were the first."""
        total = cls()
        for part in parts:
            count, named = part["skipped"]
            if count_from_one:
                named = [(total.inputs + row, reason) for row, reason in named]
            total._add(part["inputs"], Skipped(count, named), part["unseen"])
        return total

    def _add(self, inputs: int, skipped: Skipped, unseen: Any) -> None:
        self.inputs += inputs
        self.skipped = Skipped.joined([self.skipped, skipped])
        self.unseen.update(unseen)
