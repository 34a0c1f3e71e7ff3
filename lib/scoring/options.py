"""What a user may choose about scoring."""

from dataclasses import dataclass

from howdah.lib.datasets.manifest import SPLITS
from howdah.lib.options import Options, option
from howdah.lib.records.options import ColumnOptions


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(ColumnOptions):
    split: str | None = option(
        None, "The part of DATA to use. Default: test for evaluate, otherwise all of it.", choices=SPLITS
    )


@dataclass(frozen=True, kw_only=True)
class KeepOptions(Options):
    keep: tuple[str, ...] = option((), "A column of the table to copy into the predictions. Repeatable.")

    def __post_init__(self) -> None:
        # A program may give a column's number, or one name where a list is wanted.
        names = self.keep if isinstance(self.keep, list | tuple | None) else [self.keep]
        object.__setattr__(self, "keep", tuple(map(str, names or ())))
