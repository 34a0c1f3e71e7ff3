"""Cut one sensor's samples into windows. Packing, `predict` and the server all do it here."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from howdah.lib.activity.ordering import Times, tracks_of, typical_step, unbatched
from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.activity.resampling import resampled
from howdah.lib.activity.units import TICKS_A_SECOND, UnusableLogError, in_metres, time_unit_of, unit_of
from howdah.lib.arrays import Floats, Integers
from howdah.lib.logs.readings import UNLABELLED

Labels = NDArray[np.int32]

UNWANTED = -2  # the label of samples that are to get no window
GAP_SECONDS = 0.5  # a longer step ends a recording
LEAST_RATE = 0.4  # of the windows' rate
_SHORTFALL = 0.9  # of a step, by which jitter may leave a recording short of its last window's last sample

DUPLICATE = "repeating another"
TOO_SHORT = "in stretches shorter than a window"
LEFT_OVER = "left over after a stretch's last window"
TOO_SPARSE = "sampled too slowly"
OTHER_ACTIVITY = "of other activities"


class Cut(NamedTuple):
    starts: Times  # (n,), seconds on the log's clock; rising, except where recordings overlap in time
    ends: Times
    labels: Labels  # (n,)
    samples: Floats  # (n, length, 3), in m/s²
    is_shifted: NDArray[np.bool_]  # (n,): the windows that only `shifts` gave
    dropped: dict[str, int]  # samples that lie in no window, by reason
    time_unit: str | None  # as given or worked out; None if there was too little to tell
    unit: str | None

    def only(self, chosen: slice | NDArray[np.bool_]) -> "Cut":
        columns = self.starts, self.ends, self.labels, self.samples, self.is_shifted
        return Cut._make([*(each[chosen] for each in columns), self.dropped, self.time_unit, self.unit])


class Track(NamedTuple):
    times: Times
    values: Floats
    labels: Labels | None

    def rows(self, chosen: slice | Integers) -> "Track":
        # For row numbers, `take` is several times as fast as an index.
        values = self.values[chosen] if isinstance(chosen, slice) else self.values.take(chosen, axis=0)
        return Track(self.times[chosen], values, None if self.labels is None else self.labels[chosen])


def cut_windows(
    times: Times,
    values: Floats,
    labels: Labels | None,
    preparation: WindowPreparation,
    *,
    time_unit: str | None = None,
    unit: str | None = None,
    shifts: int = 1,
) -> Cut:
    """Windows of finite `times` (n,) and `values` (n, 3), in any order. None crosses a gap or a new label.

    `time_unit` is a key of `TICKS_A_SECOND` and `unit` one of `GRAVITY_IN`; both default to what the data
    shows. A window starts every 1 / `shifts` of its length. Too few samples give no window and no error;
    an unclear unit, or a rate too low for any window, raises `UnusableLogError`.
    """
    tracks = _in_order(Track(np.asarray(times, np.float64), np.asarray(values, np.float32), labels))
    dropped = Counter({DUPLICATE: len(times) - sum(len(track.times) for track in tracks)})
    step = typical_step(max((track.times for track in tracks), key=len)) if len(times) else 0.0
    time_unit = time_unit or (time_unit_of(step) if step else None)
    ticks = TICKS_A_SECOND[time_unit or "s"]
    pieces = [
        piece
        for track in tracks
        for recording in _recordings(track, ticks, step / ticks, preparation)
        if (piece := _cut_recording(recording, preparation, shifts, dropped))
    ]
    if pieces:
        columns = pieces[0] if len(pieces) == 1 else map(np.concatenate, zip(*pieces, strict=True))
    else:
        _check_clock(len(times), step / ticks, time_unit, preparation)
        empty = np.empty((0, preparation.length, 3), np.float32)
        columns = np.empty(0), np.empty(0, np.int32), empty, np.empty(0, bool)
    starts, window_labels, samples, is_shifted = columns
    unit = unit or (unit_of(samples, preparation.seconds) if pieces else None)
    samples = in_metres(samples, unit) if unit else samples
    ends = starts + preparation.length / preparation.rate
    counts = {reason: count for reason, count in dropped.items() if count}
    return Cut(starts, ends, window_labels, samples, is_shifted, counts, time_unit, unit)


def _in_order(given: Track) -> list[Track]:
    if (given.times[1:] > given.times[:-1]).all():
        return [given]
    return [given.rows(rows) for rows in tracks_of(given.times, given.values)]


def _recordings(track: Track, ticks: float, step: float, preparation: WindowPreparation) -> Iterator[Track]:
    """The track in seconds, cut at its gaps."""
    gap = max(GAP_SECONDS, 1 / (LEAST_RATE * preparation.rate))
    times = unbatched(track.times / ticks, step, gap)
    in_seconds = Track(times, track.values, track.labels)
    return (in_seconds.rows(slice(*ends)) for ends in _between(times[1:] - times[:-1] > gap))


def _between(is_break: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
    return pairwise([0, *(is_break.nonzero()[0] + 1).tolist(), len(is_break) + 1])


def _cut_recording(
    recording: Track, preparation: WindowPreparation, shifts: int, dropped: Counter[str]
) -> tuple[Times, Labels, Floats, NDArray[np.bool_]] | None:
    times, values, labels = recording
    starts, window_labels, is_shifted = list[float](), list[int](), list[bool]()
    for first, stop in [(0, len(times))] if labels is None else _between(labels[1:] != labels[:-1]):
        label = UNLABELLED if labels is None or first == stop else int(labels[first])
        if label == UNWANTED:
            dropped[OTHER_ACTIVITY] += stop - first
            continue
        for start, shift in _starts(times[first:stop], preparation, shifts, dropped):
            starts.append(start)
            window_labels.append(label)
            is_shifted.append(shift > 0)
    if not starts:
        return None
    samples = resampled(times, values, np.array(starts), preparation)
    return np.array(starts), np.array(window_labels, np.int32), samples, np.array(is_shifted)


def _starts(
    times: Times, preparation: WindowPreparation, shifts: int, dropped: Counter[str]
) -> Iterator[tuple[float, int]]:
    """Each window's start and shift, in a stretch of one label. Counts the samples that none takes."""
    step, least = 1 / preparation.rate, LEAST_RATE * preparation.length
    seconds = preparation.length * step
    spare = float(times[-1] - times[0]) + (1 + _SHORTFALL) * step - seconds if len(times) >= least else -1
    if spare < 0:
        dropped[TOO_SHORT] += len(times)
        return
    count = int(spare * shifts / seconds) + 1
    edges = times[0] + np.arange(count + shifts) * (preparation.length / preparation.rate / shifts)
    rows = times.searchsorted(edges - step / 100).tolist()  # a little early, against rounding
    for number, start in enumerate(edges[:count].tolist()):
        held = rows[number + shifts] - rows[number]
        if held >= least:
            yield start, number % shifts
        elif number % shifts == 0:
            dropped[TOO_SPARSE] += held
    dropped[LEFT_OVER] += len(times) - rows[-(-count // shifts) * shifts]


def _check_clock(rows: int, step: float, time_unit: str | None, preparation: WindowPreparation) -> None:
    """Explain why there is no window, if the timestamps are the cause."""
    if not step and rows >= preparation.length:
        raise UnusableLogError(
            "All the samples have the same time; check which column holds the times.", "time stands still"
        )
    if step * LEAST_RATE * preparation.rate > 1 and rows >= 8:
        raise UnusableLogError(
            f"The samples come at {1 / step:.3g} Hz, and windows of {preparation.rate:g} Hz need at least "
            f"{LEAST_RATE * preparation.rate:g} Hz. Record faster; or, if the times are not in {time_unit}, "
            "name their unit with --time-unit.",
            TOO_SPARSE,
        )
