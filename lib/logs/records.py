"""From a log's rows to `Readings`, less the records that cannot be used."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa

from howdah.lib.logs import hapt
from howdah.lib.logs.batches import Rows
from howdah.lib.logs.log_file import LogFile
from howdah.lib.logs.readings import LARGEST_VALUE, UNLABELLED, Readings
from howdah.lib.logs.roles import is_other_sensor
from howdah.lib.logs.stamps import past_midnights, seconds_of
from howdah.lib.logs.tally import Tally
from howdah.lib.tables import cells as text
from howdah.lib.tables.arrow import strings, to_numpy
from howdah.lib.tables.columns import NUMBER, Reading

_NO_LABEL = (*text.MISSING, "nolabel", "no label", "no_label", "unlabelled", "unlabeled")
_REAL_NAMES = ("Nan", "Nat", "Na")
Names = tuple[np.ndarray, tuple[str, ...]]  # each row's place among the names, or -1; and the names


class RecordReader:
    """Give it the blocks of one part in order: where there are no times, it counts the rows."""

    def __init__(self, file: LogFile, tally: Tally) -> None:
        self.file, self.tally = file, tally
        self._rows_before = 0
        self._samples_before = Counter[tuple[str, str]]()
        self._last_times: dict[tuple[str, str], float] = {}

    def readings(self, rows: Rows) -> Iterator[Readings]:
        self._count_misfits(rows)
        if rows.block.batch:
            yield from self._by_sensor(rows)
        self._rows_before += rows.block.rows

    def _by_sensor(self, rows: Rows) -> Iterator[Readings]:
        file, batch = self.file, rows.block.batch
        values, times = self._values(batch), self._times(rows)
        spelt, people = _named(batch, file.person, text.MISSING, file.owner.strip() or file.owner)
        person = _without_case(spelt, people)
        device, devices = _named(batch, file.device, ("",), "")
        labels, names = (
            hapt.labels_at(times, file.spans) if file.spans else _named(batch, file.activity, _NO_LABEL)
        )
        is_other = np.array([*map(is_other_sensor, devices), False])
        is_sound = _each_axis(np.abs(values) <= LARGEST_VALUE)
        is_finite = is_sound if is_sound.all() else _each_axis(np.isfinite(values))
        is_kept = self._sift(
            rows,
            {
                "of another kind of sensor": is_other[device],
                "with an axis missing or not a number": ~is_finite,
                "with a value too large for a sensor": ~is_sound,
                "with a time missing or unreadable": ~np.isfinite(times),
                "with no person": person < 0,
                "with time 0 and all values 0": _placeholders(times, values) & bool(file.time),
            },
        )
        for first, own in _groups(person.astype(np.int64) * (len(devices) + 1) + device):
            if person[first] < 0:
                continue
            sensor = " ".join(filter(None, [file.clock, (*devices, "")[device[first]]]))
            key, kept = (people[person[first]].casefold(), sensor), is_kept[own]
            chosen = slice(None) if kept.all() else kept
            own_times = self._counted(key, times[own]) / file.rate if file.rate else times[own]
            if kept.any():
                unit = "s" if file.has_dates or file.rate else None
                codes = [person[first]] if person is spelt else np.unique(spelt[own][chosen])
                name, *aliases = (people[code] for code in codes)
                kept_times = self._unwrapped(key, own_times[chosen]) if file.lacks_days else own_times[chosen]
                columns = kept_times, unit, values[own][chosen], labels[own][chosen]
                yield Readings(name, sensor, *columns, names, tuple(aliases))

    def _values(self, batch: pa.RecordBatch) -> np.ndarray:
        values = np.empty((len(batch), 3), np.float32)
        with np.errstate(over="ignore"):
            for axis, name in enumerate(self.file.axes):
                values[:, axis] = self._numbers(batch, name)
        return values

    def _times(self, rows: Rows) -> np.ndarray:
        """Or row numbers. A dropped row keeps its number, so that the later ones keep their times."""
        name, batch = self.file.time, rows.block.batch
        if name is None:
            return self._rows_before + rows.block.places.astype(np.float64)
        if self.file.has_dates:
            seconds = [
                seconds_of(batch[each], self.file.notations[each], self.file.name) for each in self.file.dates
            ]
            return np.asarray(np.sum(seconds, axis=0))
        return self._numbers(batch, name)

    def _numbers(self, batch: pa.RecordBatch, name: str) -> np.ndarray:
        cells = batch[name]
        if cells.type in (pa.float64(), pa.float32()) and not cells.null_count:
            return to_numpy(cells).astype(np.float64)
        return Reading(NUMBER, self.file.notations[name]).values(cells)[0]

    def _counted(self, key: tuple[str, str], rows: np.ndarray) -> np.ndarray:
        """Where sensors share a file, each counts only its own rows."""
        if not (self.file.person or self.file.device):
            return rows
        self._samples_before[key] += len(rows)
        return np.arange(self._samples_before[key] - len(rows), self._samples_before[key], dtype=np.float64)

    def _unwrapped(self, key: tuple[str, str], times: np.ndarray) -> np.ndarray:
        times = past_midnights(times, self._last_times.get(key, times[0]))
        self._last_times[key] = times[-1]
        return times

    def _sift(self, rows: Rows, flaws: dict[str, np.ndarray]) -> np.ndarray:
        """Mark the rows that have no flaw. The others are counted once, under their first."""
        is_kept = np.ones(len(rows.block.batch), bool)
        for reason, is_flawed in flaws.items():
            if len(found := np.flatnonzero(is_flawed & is_kept)):
                self.tally.drop(reason, len(found), map(rows.where, rows.block.places[found]))
                is_kept[found] = False
        return is_kept

    def _count_misfits(self, rows: Rows) -> None:
        width = self.file.dialect.width if self.file.dialect else 0
        self.tally.drop("with every cell empty", rows.block.empty)
        for misfit in rows.block.misfits:
            if len(misfit.cells) != width:
                reason = f"with too {'few' if len(misfit.cells) < width else 'many'} cells"
            else:
                reason = f"where the row {misfit.cause}"
            self.tally.drop(reason, 1, map(rows.where, [misfit.place]))


def _each_axis(holds: np.ndarray) -> np.ndarray:
    """`all(axis=1)` is ten times slower on three columns."""
    return np.asarray(holds[:, 0] & holds[:, 1] & holds[:, 2])


def _placeholders(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    return is_zero & _each_axis(values == 0) if (is_zero := times == 0).any() else is_zero


def _named(
    batch: pa.RecordBatch, column: str | None, missing: tuple[str, ...], default: str | None = None
) -> Names:
    if column is None:
        names: tuple[str, ...] = (default,) if default else ()
        return np.full(len(batch), 0 if names else UNLABELLED, np.int32), names
    cells = batch[column]
    if pa.types.is_dictionary(cells.type) and text.is_text(cells.dictionary) and not cells.null_count:
        found = text.Distinct(cells.dictionary, to_numpy(cells.indices))
    else:
        found = text.distinct(cells)
    places, names = _tidied(tuple(found.texts.to_pylist()), missing)
    return places[found.places], names


def _without_case(places: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    """One place for `Ann` and `ANN`, so that their rows keep their order. Mostly `places` itself."""
    firsts: dict[str, int] = {}
    merged = [firsts.setdefault(name.casefold(), place) for place, name in enumerate(names)]
    return places if len(firsts) == len(names) else np.array([*merged, -1])[places]


@lru_cache(16)
def _tidied(written: tuple[str, ...], missing: tuple[str, ...]) -> Names:
    """Cached, since one block's names are mostly the next one's."""
    known: dict[str, int] = {}
    places = [
        UNLABELLED
        if name.lower() in missing and name not in _REAL_NAMES
        else known.setdefault(name, len(known))
        for name in text.labels(strings(written), keeps_case=True).to_pylist()
    ]
    return np.array(places, np.int32), tuple(known)


def _groups(keys: np.ndarray) -> Iterator[tuple[int, slice | np.ndarray]]:
    """For each key, in the order of first sight: its first row, and all its rows."""
    if (keys == keys[0]).all():
        yield 0, slice(None)
        return
    order = np.argsort(keys, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    yield from ((int(rows[0]), rows) for rows in sorted(groups, key=lambda rows: rows[0]))
