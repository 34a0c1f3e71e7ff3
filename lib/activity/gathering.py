"""Bring each person's samples together from all over a log, and cut them a bounded number at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from howdah.lib.activity.blocks import Block, BlockWriter
from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.activity.units import TICKS_A_SECOND, UnusableLogError
from howdah.lib.activity.windowing import UNWANTED, Cut, Track, cut_windows
from howdah.lib.logs.options import LogOptions
from howdah.lib.logs.readings import UNLABELLED, Readings
from howdah.lib.logs.tally import Tally
from howdah.lib.storage import Location

ROWS_HELD = 1 << 18  # by a map task
ROWS_AT_ONCE = 1 << 20  # of one sensor: 14 hours at 20 Hz


class Parcel(NamedTuple):
    """Some rows of one sensor. Parcels sort into the order of the log. JSON carries it as a list."""

    sensor: str
    time_unit: str  # empty if unknown
    place: Sequence[int]  # the part's number, and the parcel's within it
    names: Sequence[str]  # of its labels
    block: Sequence[Any]  # a `Block`: the times, then the values, then the labels
    people: Sequence[str]  # the ways in which its rows spell the person


def parcels_of(readings: Iterable[Readings], part: int, writer: BlockWriter) -> Iterator[tuple[str, Parcel]]:
    """Each with its case-folded person. Where people's rows interleave, many readings make one parcel."""
    for number, held in enumerate(_held(readings)):
        for (person, sensor, time_unit), own in held.items():
            names: dict[str, int] = {}
            labels = [_recoded(each, names) for each in own]
            block = writer.add([*(each.times for each in own), *(each.values for each in own), *labels])
            people = sorted({name for each in own for name in (each.person, *each.aliases)})
            yield person, Parcel(sensor, time_unit, (part, number), list(names), block, people)


def _held(readings: Iterable[Readings]) -> Iterator[dict[tuple[str, str, str], list[Readings]]]:
    held, rows = defaultdict(list), 0
    for each in readings:
        if len(each.times):
            held[each.person.casefold(), each.sensor, each.time_unit or ""].append(each)
        if (rows := rows + len(each.times)) >= ROWS_HELD:
            yield held
            held, rows = defaultdict(list), 0
    yield held


def _recoded(readings: Readings, names: dict[str, int]) -> np.ndarray:
    """Its labels as places in `names`, which gains those that occur."""
    labels = readings.labels
    codes = np.full(len(readings.names) + 1, UNLABELLED, np.int32)
    for label in {labels[0], *labels[1:][labels[1:] != labels[:-1]].tolist()} - {UNLABELLED}:
        codes[label] = names.setdefault(readings.names[label], len(names))
    return codes.take(labels)


def spellings(names: Iterable[str]) -> dict[str, str]:
    """One spelling of each label or person, by its case-folded form: `Ann` rather than `ANN` or `ann`."""
    ranked = sorted(set(names), key=lambda name: (name != name.capitalize(), name), reverse=True)
    return dict(sorted({name.casefold(): name for name in ranked}.items()))


@dataclass
class PersonCutter:
    """Cuts one person's parcels, and keeps the account of it."""

    parcels: list[Parcel]
    folder: Location
    preparation: WindowPreparation
    log: LogOptions
    with_labels: bool = True
    activities: Sequence[str] = ()  # to keep; all, if there are none
    shifts: int = 1
    dropped: Tally = field(default_factory=Tally)
    faults: dict[str, str] = field(default_factory=dict)  # by reason, why a sensor was unusable
    units: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._written = sorted({name for parcel in self.parcels for name in parcel.people})
        (self.person,) = spellings(self._written).values()
        found = spellings(name for parcel in self.parcels for name in parcel.names)
        self.names = list(found.values())  # what the windows' labels are places in
        wanted = {name.casefold() for name in self.activities} or found
        self._codes = {folded: code if folded in wanted else UNWANTED for code, folded in enumerate(found)}

    def cuts(self) -> Iterator[tuple[str, Cut]]:
        """Each with its sensor."""
        for (sensor, time_unit), own in groupby(sorted(self.parcels), lambda parcel: parcel[:2]):
            yield from ((sensor, cut) for cut in self._sensor_cuts(sensor, time_unit, own) if len(cut.starts))

    def account(self) -> dict[str, Any]:
        found = {"names": self.names, "units": sorted(self.units), "faults": self.faults}
        return found | {"person": self.person, "written": self._written, "dropped": self.dropped.to_json()}

    def _sensor_cuts(self, sensor: str, time_unit: str, parcels: Iterable[Parcel]) -> Iterator[Cut]:
        where = f"person {self.person}" + f" in {sensor}" * (sensor not in ("", self.person))
        units = {"time_unit": time_unit or self.log.time_unit, "unit": self.log.unit}
        carried: list[Track] = []
        for pieces, is_last in _batches(map(self._read, parcels)):
            track, carried = _joined([*carried, *pieces]), []
            try:
                cut = self._cut(track, units)
            except UnusableLogError as error:
                self.dropped.drop(error.reason, len(track.times), [where])
                self.faults.setdefault(error.reason, f"For {where}: {error}")
                continue
            if len(cut.starts):
                units = {"time_unit": cut.time_unit, "unit": cut.unit}
                self.units.add(f"{cut.time_unit} and {cut.unit}")
                if not is_last:
                    cut, carried = self._without_last_window(cut, track, units)
            for reason, count in cut.dropped.items():
                self.dropped.drop(reason, count)
            yield cut

    def _cut(self, track: Track, units: dict[str, Any]) -> Cut:
        labels = track.labels if self.with_labels else None
        return cut_windows(track.times, track.values, labels, self.preparation, shifts=self.shifts, **units)

    def _without_last_window(self, cut: Cut, track: Track, units: dict[str, Any]) -> tuple[Cut, list[Track]]:
        """Leave it and the rows after it to the next batch, so that the seam costs no window."""
        last, slack = int(np.flatnonzero(~cut.is_shifted)[-1]), 0.01 / self.preparation.rate
        earlier = np.flatnonzero(
            track.times < (cut.starts[last] - slack) * TICKS_A_SECOND[units["time_unit"]]
        )
        if not len(earlier) or earlier[-1] < len(track.times) // 2:
            return cut, []
        tail = track.rows(slice(earlier[-1] + 1, None))
        try:
            alone = self._cut(tail, units)
        except UnusableLogError:
            return cut, []
        if len(alone.starts) != len(cut.starts) - last:  # the rows are not in order of time
            return cut, []
        dropped = {
            reason: max(0, count - alone.dropped.get(reason, 0)) for reason, count in cut.dropped.items()
        }
        return cut.only(slice(last))._replace(dropped=dropped), [tail]

    def _read(self, parcel: Parcel) -> Track:
        content = Block(*parcel.block).read(self.folder)
        rows = len(content) // 24
        codes = np.array([*(self._codes[name.casefold()] for name in parcel.names), UNLABELLED], np.int32)
        return Track(
            np.frombuffer(content, np.float64, rows),
            np.frombuffer(content, np.float32, 3 * rows, 8 * rows).reshape(rows, 3),
            codes.take(np.frombuffer(content, np.int32, rows, 20 * rows)),
        )


def _batches(tracks: Iterable[Track]) -> Iterator[tuple[list[Track], bool]]:
    """Exactly `ROWS_AT_ONCE` rows each, however the log was divided among tasks; and whether it is last."""
    pieces, room = list[Track](), ROWS_AT_ONCE
    for track in tracks:
        while len(track.times) > room:
            yield [*pieces, track.rows(slice(room))], False
            track, pieces, room = track.rows(slice(room, None)), [], ROWS_AT_ONCE
        pieces.append(track)
        room -= len(track.times)
    yield pieces, True


def _joined(tracks: list[Track]) -> Track:
    return tracks[0] if len(tracks) == 1 else Track(*map(np.concatenate, zip(*tracks, strict=True)))
