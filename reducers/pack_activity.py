"""Cut each person's windows, and spill them for the shuffle across people."""

import json
import struct
import threading
from collections import Counter
from typing import Any

from howdah.lib.activity.gathering import PersonCutter
from howdah.lib.activity.packing import Group
from howdah.lib.activity.windowing import Cut
from howdah.lib.datasets.spills import SpillWriter
from howdah.lib.storage import Location


class WindowSpill:
    """One reduce task's windows. Each is stored as its start, and then its samples."""

    def __init__(self, seed: int) -> None:
        self._writer = SpillWriter(seed)
        self._numbers: dict[tuple[str, str, str | None, bool], int] = {}
        self._counts = Counter[int]()
        self._adding = threading.Lock()

    def add(self, cutter: PersonCutter) -> None:
        """Threads may call it at once."""
        activities = [*(name.casefold() for name in cutter.names), None]
        for sensor, cut in cutter.cuts():
            with self._adding:
                self._add([(cutter.person, sensor, each) for each in activities], cut)

    def finish(self, folder: Location) -> dict[str, Any]:
        groups = [Group(*key, self._counts[number]) for key, number in self._numbers.items()]
        return {"spill": self._writer.finish(folder), "groups": groups}

    def _add(self, owners: list[tuple[str, str, str | None]], cut: Cut) -> None:
        names = [json.dumps(each).encode() for each in owners]
        columns = cut.starts.tolist(), cut.labels.tolist(), cut.is_shifted.tolist(), cut.samples
        for start, label, is_shifted, samples in zip(*columns, strict=True):
            number = self._numbers.setdefault((*owners[label], is_shifted), len(self._numbers))
            self._counts[number] += 1
            payload = struct.pack("d", start) + samples.tobytes()
            self._writer.add(0, number, names[label], payload, payload)
