"""Put one sensor's rows in order of time, and repair what its clock did to them."""

from bisect import bisect_left, insort

import numpy as np
from numpy.typing import NDArray

from howdah.lib.activity.units import middle
from howdah.lib.arrays import Floats, Integers

Times = NDArray[np.float64]

_JUMP = 100  # steps; a row that is out of place by less belongs to the same recording
_BATCH_STEP = 0.25  # of the typical step; rows that are closer arrived together
_SPAN = 16  # distinct times over which a step is measured, so that batches average out


def tracks_of(times: Times, values: Floats) -> list[Integers]:
    """Row numbers, in order of time and without duplicates. O(n log n).

    There is one track unless recordings overlap in time, as when each starts its clock anew.
    """
    rows = _distinct_rows(times, values)
    steps = np.diff(times[rows])
    if np.count_nonzero(steps < 0) > 3 * np.count_nonzero(steps > 0):  # newest first
        rows = rows[::-1]
    times = times[rows]
    sizes = np.abs(np.diff(times))
    if not sizes.any():
        return [rows]
    # In a shuffled file the usual step is itself huge, so all of it is one piece, and is sorted.
    firsts = np.append(0, np.flatnonzero(sizes > _JUMP * middle(sizes[sizes > 0])) + 1)
    earliest, latest = np.minimum.reduceat(times, firsts), np.maximum.reduceat(times, firsts)
    pieces = np.split(np.arange(len(times)), firsts[1:])
    tracks = (np.concatenate([pieces[each] for each in chain]) for chain in _chains(earliest, latest))
    return [rows[track[np.argsort(times[track], kind="stable")]] for track in tracks]


def _distinct_rows(times: Times, values: Floats) -> Integers:
    rows = np.arange(len(times))
    ties = np.count_nonzero(np.diff(np.sort(times, kind="stable")) == 0)
    if not ties:
        return rows
    order = np.lexsort((*values.T, times))
    repeats = (np.diff(times[order]) == 0) & (values[order[1:]] == values[order[:-1]]).all(axis=1)
    distinct = np.delete(rows, order[1:][repeats])
    # Under a coarse clock, equal rows are what a sensor at rest gives.
    is_coarse = np.count_nonzero(np.diff(times[distinct]) == 0) > len(distinct) / 4
    return rows if is_coarse else distinct


def _chains(earliest: Times, latest: Times) -> list[list[int]]:
    """Join each piece to the chain that ended last before it, or start a new chain."""
    chains: list[list[int]] = []
    ends: list[tuple[float, int]] = []
    for piece in np.argsort(earliest, kind="stable").tolist():
        if place := bisect_left(ends, (earliest[piece], len(chains))):
            _, number = ends.pop(place - 1)
        else:
            number = len(chains)
            chains.append([])
        chains[number].append(piece)
        insort(ends, (latest[piece], number))
    return chains


def typical_step(times: Times) -> float:
    """The usual time from one of these sorted rows to the next. 0 if time stands still."""
    changes = np.flatnonzero(times[1:] != times[:-1]) + 1
    if len(changes) < 2:
        return float(times[-1] - times[0]) / max(1, len(times) - 1)
    marks = changes[:: max(1, min(_SPAN, len(changes) // 4))]
    return middle((times[marks[1:]] - times[marks[:-1]]) / (marks[1:] - marks[:-1]))


def unbatched(times: Times, step: float, gap: float) -> Times:
    """Spread rows that were stamped together evenly, up to the next stamp. Gaps stay gaps."""
    is_apart = times[1:] - times[:-1] > _BATCH_STEP * step
    if is_apart.all():
        return times
    firsts = np.append(0, np.flatnonzero(is_apart) + 1)
    counts = np.diff(firsts, append=len(times))
    stamps, spans = times[firsts], np.diff(times[firsts], append=np.inf)
    steps = np.where(spans > counts * step + gap, step, spans / counts)
    ranks = np.arange(len(times)) - firsts.repeat(counts)
    # Close rows that go on for long are no batch: the rate has gone up.
    is_batch = times[firsts + counts - 1] - stamps < gap
    return np.where(is_batch.repeat(counts), stamps.repeat(counts) + ranks * steps.repeat(counts), times)
