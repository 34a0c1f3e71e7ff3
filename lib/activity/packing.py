"""Shuffle windows across people and cut them into shards.

The reducers that cut people's windows leave spills (`lib.datasets.spills`), in which a row's label is the
number of its `Group`. The driver then gives each group a `Fate`, which needs no look at the windows.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil, prod
from typing import Any, NamedTuple, Self

from howdah.lib.activity.dataset import ALL_SPLITS, UNLABELLED_SPLIT
from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.activity.spectrogram import spectrogram_shape
from howdah.lib.activity.splitting import Division, window_quotas
from howdah.lib.datasets.spills import Row, Spill, merged_rows
from howdah.lib.logs.readings import UNLABELLED
from howdah.lib.storage import Location

SHARD_BYTES = 16_000_000


class Group(NamedTuple):
    """Windows of one spill that go the same way. JSON carries it as a list."""

    person: str
    sensor: str
    activity: str | None  # case-folded
    is_shifted: bool
    windows: int


class Fate(NamedTuple):
    person: str
    sensor: str
    label: int
    split: str | None  # None to leave them out. Windows of "train" fill the held-out quotas first


def fate_of(group: Group, division: Division, labels: dict[str, int]) -> Fate:
    own: str | None = division.people.get(group.person, "train")
    if group.activity is None:
        own = UNLABELLED_SPLIT if own == "train" else None
    # A shifted window shares samples with its neighbours, which may be held out.
    if group.is_shifted and (division.window_shares or own not in ("train", UNLABELLED_SPLIT)):
        own = None
    return Fate(group.person, group.sensor, labels.get(group.activity or "", UNLABELLED), own)


@dataclass(frozen=True)
class ShardPlan:
    work: str
    preparation: WindowPreparation
    spills: list[Spill]
    fates: dict[str, list[Fate]]  # by spill, for each of its groups
    quotas: list[dict[str, int]]  # by class and held-out split
    totals: dict[str, int]  # by split
    shard_rows: int  # at most

    @classmethod
    def of(
        cls,
        work: Location,
        preparation: WindowPreparation,
        groups: dict[Spill, list[Group]],
        division: Division,
        labels: dict[str, int],
    ) -> Self:
        fates = {
            spill.name: [fate_of(each, division, labels) for each in own] for spill, own in groups.items()
        }
        totals, trained = Counter[Any](), [0] * len(labels)
        for spill, own in groups.items():
            for group, fate in zip(own, fates[spill.name], strict=True):
                totals[fate.split] += group.windows
                if fate.split == "train":
                    trained[fate.label] += group.windows
        quotas = [window_quotas(count, division.window_shares) for count in trained]
        for each in quotas:
            totals.update({**each, "train": -sum(each.values())})
        kept = {split: totals[split] for split in ALL_SPLITS if totals[split]}
        shard_rows = max(1, SHARD_BYTES // window_bytes(preparation))
        return cls(str(work), preparation, list(groups), fates, quotas, kept, shard_rows)

    @property
    def shards(self) -> list[tuple[str, int]]:
        return [(split, number) for split in self.totals for number in range(self._shards_of(split))]

    def rows_of(self, shards: Sequence[Sequence[Any]]) -> Iterator[tuple[str, int, list[Row]]]:
        """Each of these (split, number) as it fills. Reads the spills' indexes, 33 bytes a window."""
        filling: dict[tuple[str, int], list[Row]] = {(split, number): [] for split, number in shards}
        counts, seen = {split: self._shards_of(split) for split in self.totals}, Counter[str]()
        for split, row in self._dealt():
            number = seen[split] * counts[split] // self.totals[split]
            seen[split] += 1
            if (split, number) in filling:
                filling[split, number].append(row)
                if seen[split] * counts[split] // self.totals[split] > number:
                    yield split, number, filling.pop((split, number))
                    if not filling:
                        return

    def _dealt(self) -> Iterator[tuple[str, Row]]:
        owed = [Counter(each) for each in self.quotas]
        for row in merged_rows(Location.parse(self.work), self.spills):
            _, _, label, split = self.fates[row.spill][row.label]
            if split == "train" and owed[label]:
                split = next((name for name, count in owed[label].items() if count), "train")
                owed[label] -= Counter([split])
            if split:
                yield split, row

    def _shards_of(self, split: str) -> int:
        return ceil(self.totals[split] / self.shard_rows)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"preparation": self.preparation.to_json()}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        typed: dict[str, Any] = {
            "preparation": WindowPreparation.from_json(value["preparation"]),
            "spills": [Spill(*each) for each in value["spills"]],
            "fates": {name: [Fate(*each) for each in own] for name, own in value["fates"].items()},
        }
        return cls(**value | typed)


def window_bytes(preparation: WindowPreparation) -> int:
    return 4 * (3 * preparation.length + prod(spectrogram_shape(preparation)))
