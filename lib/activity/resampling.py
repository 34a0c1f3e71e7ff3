"""Resample a recording at its windows' times, with a windowed sinc.

    y(t) = Σ_i x_i · h((u(t) - i) / r),    h(d) = sinc(d) · kaiser(d / 8),    Σ h = 1

u(t) is the fractional row at time t, from the timestamps; r is the rows per output sample, at least 1.
Up to 0.4 of the lower rate the gain is within 1% of 1 at every phase, where linear interpolation's swings
from 0.3 to 1; above 0.6 of the windows' rate it is under 1%. A recording's ends are mirrored.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from howdah.lib.activity.ordering import Times
from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.arrays import Floats

_LOBES, _KAISER_BETA = 8, 5.0
_PHASES = 512  # tabulated for each output step
_FILTERS_AN_OCTAVE = 16
_STRIDE = 8  # output samples over which the rate is measured, so that jitter averages out
_UNEVEN = 1.3  # a window's fastest rate over its slowest, above which one filter will not do
_GATHERED = 1 << 16  # values at once, to stay in cache


def resampled(times: Times, values: Floats, starts: Times, preparation: WindowPreparation) -> Floats:
    """The (n, length, 3) windows at `starts`, of a sorted recording without gaps. O(16 · rows)."""
    length, numbers = preparation.length, np.arange(len(times), dtype=np.float64)
    places = np.interp(starts[:, None] + np.arange(length) / preparation.rate, times, numbers)
    rows = np.rint(places[:, :1]) + np.arange(length)
    if np.abs(places - rows).max() < 0.5 / _PHASES:  # the filter would only copy them
        return values.take(rows.astype(np.intp), axis=0)
    marks = places[:, ::_STRIDE]
    ratios = (marks[:, 1:] - marks[:, :-1]) / _STRIDE
    windows = np.empty((len(starts), length, 3), np.float32)
    by_filter: dict[int, list[int]] = {}
    for number, (slowest, fastest, total) in enumerate(
        zip(ratios.min(1).tolist(), ratios.max(1).tolist(), ratios.sum(1).tolist(), strict=True)
    ):
        if fastest > _UNEVEN * max(1, slowest):
            windows[number] = _through_even_grid(times, values, starts[number], preparation, fastest)
        else:
            by_filter.setdefault(_filter_for(total / ratios.shape[1]), []).append(number)
    for key, chosen in by_filter.items():
        windows[chosen] = _filtered(values, places[chosen].ravel(), key).reshape(-1, length, 3)
    return windows


def _through_even_grid(
    times: Times, values: Floats, start: float, preparation: WindowPreparation, fastest: float
) -> Floats:
    """A window in which the rate changes: up to a grid as fine as its fastest part, then down."""
    factor = math.ceil(fastest)
    grid = np.arange(-_LOBES * factor, (preparation.length + _LOBES) * factor) / (factor * preparation.rate)
    first, last = np.searchsorted(times, start + grid[[0, -1]])
    near = slice(max(0, first - _LOBES - 1), last + _LOBES + 1)
    places = np.interp(start + grid, times[near], np.arange(len(times[near])))
    kept = (np.arange(preparation.length, dtype=np.float64) + _LOBES) * factor
    return _filtered(_filtered(values[near], places, 0), kept, _filter_for(factor))


def _filter_for(ratio: float) -> int:
    return round(_FILTERS_AN_OCTAVE * math.log2(max(1, ratio)))


def _filtered(values: Floats, places: NDArray[np.float64], key: int) -> Floats:
    """The (n, 3) values at fractional rows."""
    weights = _weights(key)
    phases, taps = weights.shape
    rows, phase = np.divmod((places * phases + 0.5).astype(np.intp), phases)
    first, last = int(rows.min()), int(rows.max())
    axes = _mirrored(values, first - taps // 2 + 1, last + taps // 2 + 1)
    # Each row's neighbours as one opaque item, which NumPy gathers fastest.
    around = np.ndarray((3, last - first + 1), f"V{4 * taps}", axes, strides=axes.strides)
    rows -= first
    result = np.empty((len(places), 3), np.float32)
    count = max(1, _GATHERED // taps)
    for start in range(0, len(places), count):
        some = slice(start, start + count)
        gathered = around[:, rows[some]][..., None].view(np.float32)
        np.einsum("ant,nt->an", gathered, weights.take(phase[some], axis=0), out=result[some].T)
    return result


def _mirrored(values: Floats, start: int, stop: int) -> Floats:
    """Rows `start` to `stop` as (3, n), reflected where they lie outside."""
    before, after = max(0, -start), max(0, stop - len(values))
    if max(before, after) >= len(values):
        padded = np.pad(values, ((before, after), (0, 0)), "reflect")
        return np.ascontiguousarray(padded[start + before : stop + before].T)
    parts = values[before:0:-1], values[start + before : stop], values[-2 : -2 - after : -1]
    axes = np.empty((3, stop - start), np.float32)
    np.concatenate(parts, out=axes.T)
    return axes


@lru_cache(maxsize=64)
def _weights(key: int) -> Floats:
    """(phase, tap)."""
    ratio = 2 ** (key / _FILTERS_AN_OCTAVE)
    reach, phases = math.ceil(_LOBES * ratio), math.ceil(_PHASES / ratio)
    distances = (np.arange(1 - reach, reach + 1) - np.arange(phases)[:, None] / phases) / ratio
    inside = np.maximum(0, 1 - np.square(distances / _LOBES))
    weights = np.sinc(distances) * np.i0(_KAISER_BETA * np.sqrt(inside)) * (inside > 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
