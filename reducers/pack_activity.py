"""Cut each person's windows, and spill them for the shuffle across people."""

import json
import struct
from collections import Counter
from typing import Any

from howdah.lib.activity.gathering import PersonCutter
from howdah.lib.activity.packing import Group
from howdah.lib.datasets.spills import SpillWriter
from howdah.lib.storage import Location


class WindowSpill:
    """One reduce task's windows. Each is stored as its start, and then its samples."""

    def __init__(self, seed: int) -> None:
        self._writer = SpillWriter(seed)
        self._groups: list[Group] = []

    def add(self, cutter: PersonCutter) -> None:
        activities = [*(name.casefold() for name in cutter.names), None]
        numbers: dict[tuple[str, int, bool], int] = {}
        counts = Counter[int]()
        for sensor, cut in cutter.cuts():
            owners = [json.dumps([cutter.person, sensor, each]).encode() for each in activities]
            columns = cut.starts.tolist(), cut.labels.tolist(), cut.is_shifted.tolist(), cut.samples
            for start, label, is_shifted, samples in zip(*columns, strict=True):
                number = numbers.setdefault((sensor, label, is_shifted), len(self._groups) + len(numbers))
                counts[number] += 1
                payload = struct.pack("d", start) + samples.tobytes()
                self._writer.add(0, number, owners[label], payload, payload)
        self._groups += [
            Group(cutter.person, sensor, activities[label], is_shifted, counts[number])
            for (sensor, label, is_shifted), number in numbers.items()
        ]

    def finish(self, folder: Location) -> dict[str, Any]:
        return {"spill": self._writer.finish(folder), "groups": self._groups}
