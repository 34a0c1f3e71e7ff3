"""All that a task must know to read one file of a log."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from howdah.lib.logs.hapt import Span
from howdah.lib.tables.dialect import Dialect

WISDM, TEXT = "wisdm", "text"


@dataclass(frozen=True)
class LogFile:
    name: str  # its path inside the source's folder; or, if it is the source, its name
    format: str  # WISDM, TEXT, parquet or orc
    dialect: Dialect | None
    partitions: dict[str, str]  # the columns that folders such as `user=7` stand for
    axes: Sequence[str]
    time: str | None
    day: str | None  # if `time` is only the time of day
    person: str | None
    device: str | None
    activity: str | None
    has_dates: bool
    notations: dict[str, str | None]  # of the axes and the time, as `tables.columns.Reading` takes them
    rate: float | None  # in place of `time`
    owner: str  # in place of `person`
    clock: str  # the same for files whose times can be compared
    spans: Sequence[Span] = ()  # in place of `activity`
    lacks_days: bool = False  # the times start again at midnight

    @property
    def numbers(self) -> list[str]:
        return [*self.axes, *([self.time] if self.time and not self.has_dates else [])]

    @property
    def dates(self) -> list[str]:
        """The columns that add up to the time."""
        return [name for name in (self.day, self.time) if name and self.has_dates]

    @property
    def columns(self) -> list[str]:
        return [
            name
            for name in (self.person, self.device, self.activity, self.time, self.day, *self.axes)
            if name
        ]

    def to_json(self) -> dict[str, Any]:
        # A run knows its source by a digest of this, so the usual case adds no key.
        return {name: value for name, value in asdict(self).items() if name != "lacks_days" or value}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        return cls(**{**value, "dialect": value["dialect"] and Dialect.from_json(value["dialect"])})
