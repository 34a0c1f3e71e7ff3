"""What a user may choose about scoring."""

from dataclasses import dataclass

from howdah.lib.datasets.manifest import SPLITS
from howdah.lib.options import option
from howdah.lib.records.options import ColumnOptions


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(ColumnOptions):
    split: str | None = option(
        None, "The part of DATA to use. Default: test for evaluate, otherwise all of it.", choices=SPLITS
    )
