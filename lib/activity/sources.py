"""A raw accelerometer log of any format, as parts that tasks read independently."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from howdah.lib.activity.options import LogOptions
from howdah.lib.activity.readings import Readings
from howdah.lib.activity.tally import Tally
from howdah.lib.skipped import Skipped
from howdah.lib.storage import Location
from howdah.lib.tables.options import ReadingOptions

PART_BYTES = 16 << 20
Part = dict[str, Any]  # JSON, with a "size": a guess at its bytes as plain text


@dataclass(frozen=True)
class LogSource:
    location: Location
    options: LogOptions
    parts: tuple[Part, ...]  # in order, they hold each record once
    passed_over: Skipped  # the files that are not accelerometer logs
    notes: tuple[str, ...]  # what was worked out, in sentences for the user

    @classmethod
    def open(
        cls,
        location: Location,
        options: LogOptions | None = None,
        reading: ReadingOptions | None = None,
        part_bytes: int = PART_BYTES,
    ) -> Self:
        raise NotImplementedError

    @property
    def size(self) -> int:
        return sum(part["size"] for part in self.parts)

    def fingerprint(self) -> str:
        raise NotImplementedError

    def read(self, part: Part, tally: Tally) -> Iterator[Readings]:
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        raise NotImplementedError


def is_activity_log(location: Location) -> bool:
    raise NotImplementedError
