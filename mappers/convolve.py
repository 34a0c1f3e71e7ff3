"""Write the maps of one share of the images, for one group of kernels."""

from collections.abc import Iterator
from typing import Any

from howdah.lib.features.rows import Row, as_table, new_part
from howdah.lib.skipped import Skipped
from howdah.lib.storage import Location

ROW_GROUP_VALUES = 1 << 22  # 16 MB
VALUES_FOR_A_ROW = 256  # stands for its text and its Python objects
ROW_GROUPS_IN_A_PART = 16  # a part waits on the task's own disk

Tally = dict[str, Any]  # `part` (its name), `records` and `skipped`


class FeatureParts:
    """Cuts rows into parts and row groups by the size of their whole maps, so that every group cuts alike."""

    def __init__(self, folder: Location, channels: int) -> None:
        self._folder, self._channels = folder, channels
        self._waiting: list[Row] = []
        self._values = 0
        self._part: _TalliedPart | None = None
        self._stored: list[Tally] = []

    def add(self, row: Row) -> None:
        pixels = 0 if row.features is None else row.features[..., 0].size
        self._waiting.append(row)
        self._values += pixels * self._channels + VALUES_FOR_A_ROW
        if self._values >= ROW_GROUP_VALUES:
            self._flush()

    def finish(self) -> Iterator[Tally]:
        """Each part's tally, in order."""
        if self._waiting:
            self._flush()
        yield from self._stored
        if self._part:
            yield self._part.store(self._folder)

    def _flush(self) -> None:
        self._part = self._part or _TalliedPart()
        self._part.write(self._waiting)
        self._waiting, self._values = [], 0
        if self._part.row_groups == ROW_GROUPS_IN_A_PART:
            self._stored.append(self._part.store(self._folder))
            self._part = None


class _TalliedPart:
    def __init__(self) -> None:
        self._part, self._skipped = new_part(), Skipped(0, [])
        self._rows = self.row_groups = 0

    def write(self, rows: list[Row]) -> None:
        self._part.write(as_table(rows))
        self._rows += len(rows)
        self.row_groups += 1
        unread = ((1, [(row.path, row.error)]) for row in rows if row.error)
        self._skipped = Skipped.joined([self._skipped, *unread])

    def store(self, folder: Location) -> Tally:
        records = self._rows - self._skipped.total
        return {"part": self._part.store(folder), "records": records, "skipped": self._skipped}
