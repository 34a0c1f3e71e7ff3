"""Statistics of a window's motion along and across gravity. Most do not depend on how the phone lies.

docs/activity.md lists them. A model's weights are tied to their order and their constants.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from howdah.lib.activity.preparation import GRAVITY, WindowPreparation
from howdah.lib.arrays import Floats

BANDS = 7
FRAME_SECONDS = 1.6
QUANTILES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
REST = 1e-4  # (m/s²)², about a resting phone's noise: it keeps ratios and logarithms finite
POSTURE = 6  # the last features, which come ready scaled
WIDTH = 114

# The rows of a window's signals. The first four are compared in shape; the last four make the spectra.
VERTICAL_JERK, LEVEL_JERK, LEVEL_SIZE, VERTICAL, LEVEL = 0, 1, 2, 3, slice(4, 7)


class MotionTables(NamedTuple):
    frames: NDArray[np.intp]  # (frames, frame): places in a window
    transform: Floats  # (frame, 2 bins): the real and imaginary parts of a centred, tapered frame's DFT
    bands: Floats  # (2 bins, BANDS): their squares to each band's mean power
    ranks: NDArray[np.intp]  # of QUANTILES
    leads: NDArray[np.intp]  # (5, length): the window, shifted by up to 0.15 s either way
    step_lags: slice
    stride_lags: slice
    trough_lags: slice


def motion_statistics(samples: Floats, preparation: WindowPreparation) -> Floats:
    """(n, length, 3) in m/s² gives (n, WIDTH). A window's bits do not depend on the others."""
    tables, axes = motion_tables(preparation), np.ascontiguousarray(samples.transpose(0, 2, 1))
    gravity = _mean(axes)
    down = gravity / np.sqrt(_sum(gravity * gravity) + REST)[:, None]
    moving = axes - gravity[..., None]
    signals = _signals(moving, down)
    energy = _sum(moving * moving) + REST * preparation.length
    excess = np.sqrt(np.add.reduce(axes * axes, axis=1)) - GRAVITY
    parts = [
        *_bands(signals[:, VERTICAL:], tables),
        *_rhythm(signals[:, VERTICAL:], tables),
        *_shapes(signals[:, : VERTICAL + 1], tables),
        *_directions(signals[:, VERTICAL:]),
        np.tanh(np.sort(excess)[:, tables.ranks] / 10),
        np.log(energy / _sum(energy)[:, None]),
        6 * down * down - 2,
        down / 2,  # its signs matter only for a sensor that is always worn one way, so they weigh less
    ]
    return np.concatenate([part.reshape(len(samples), -1) for part in parts], axis=1)


def _signals(moving: Floats, down: Floats) -> Floats:
    signals = np.zeros((len(moving), LEVEL.stop, moving.shape[2]), np.float32)
    signals[:, VERTICAL, None] = vertical = down[:, None] @ moving
    signals[:, LEVEL] = level = moving - down[..., None] * vertical
    signals[:, LEVEL_SIZE] = np.sqrt(np.add.reduce(level * level, axis=1))
    jerks = signals[:, VERTICAL:, 1:] - signals[:, VERTICAL:, :-1]
    signals[:, VERTICAL_JERK, 1:] = jerks[:, 0]
    signals[:, LEVEL_JERK, 1:] = np.sqrt(np.add.reduce(np.square(jerks[:, 1:]), axis=1))
    return signals


def _bands(signals: Floats, tables: MotionTables) -> list[Floats]:
    """Over short frames, and in logarithms, so that a fidget does not hide how still the rest is."""
    power = _paired(np.square(signals.take(tables.frames, axis=2) @ tables.transform) @ tables.bands)
    power = power.transpose(0, 1, 3, 2).copy()  # (n, 2, BANDS, frames)
    power += REST / 2
    logs = np.log(power)
    usual = _mean(logs)
    loudness = _mean(usual.reshape(len(usual), 1, 1, -1))
    return [
        loudness,
        np.tanh(loudness / 2 + 1.5),  # spreads out the quiet end, where sitting and standing differ
        usual - loudness,
        np.minimum.reduce(logs, axis=-1) - loudness,
        np.sqrt(_mean(np.square(logs - usual[..., None]))),
        _mean(power[:, 0] / (power[:, 0] + power[:, 1])),
    ]


def _rhythm(signals: Floats, tables: MotionTables) -> list[Floats]:
    """How sharply the spectrum peaks, and how well the motion repeats after a step and after a stride."""
    spectra = np.fft.rfft(signals, 2 * signals.shape[2])
    shares = _paired(np.square(spectra.real) + np.square(spectra.imag)) + np.float32(1e-6)
    shares /= _sum(shares)[..., None]
    repeats = np.fft.irfft(shares).astype(np.float32, copy=False)
    repeats /= repeats[..., :1].copy()
    logs = np.log(shares)
    return [
        np.maximum.reduce(repeats[..., tables.step_lags], axis=-1),
        np.maximum.reduce(repeats[..., tables.stride_lags], axis=-1),
        np.minimum.reduce(repeats[..., tables.trough_lags], axis=-1),
        repeats[..., 1:3],
        _sum(shares * logs),
        np.maximum.reduce(logs, axis=-1),
    ]


def _shapes(signals: Floats, tables: MotionTables) -> list[Floats]:
    """Quantiles, and whether level motion leads or follows the vertical, of signals scaled to one size."""
    centred = signals - _mean(signals)[..., None]
    scaled = centred / (np.sqrt(_mean(centred * centred))[..., None] + REST**0.5)
    shifted = scaled[:, VERTICAL].take(tables.leads, axis=1)
    return [
        np.sort(scaled[:, [VERTICAL_JERK, LEVEL_SIZE, VERTICAL]])[..., tables.ranks],
        scaled[:, LEVEL_JERK:VERTICAL] @ shifted.transpose(0, 2, 1) / signals.shape[2],
    ]


def _directions(signals: Floats) -> list[np.ndarray]:
    """How nearly level motion keeps to one line, and how far it goes with the vertical."""
    products = signals @ signals.transpose(0, 2, 1) / signals.shape[2]
    squares, diagonal = np.square(products), products.reshape(-1, 16)[:, ::5]
    level = _sum(diagonal[:, 1:]) + REST
    return [
        _sum(_sum(squares[:, 1:, 1:])) / (level * level),
        np.sqrt(_sum(squares[:, 0, 1:]) / (level * (diagonal[:, 0] + REST))),
    ]


def _paired(power: Floats) -> Floats:
    """From the vertical and three level axes (n, 4, ...) to vertical and level (n, 2, ...), in place."""
    power[:, 1] += power[:, 2] + power[:, 3]
    return power[:, :2]


def _sum(values: Floats) -> Floats:
    return np.add.reduce(values, axis=-1)  # a third of the cost of `values.sum`, for one window


def _mean(values: Floats) -> Floats:
    return _sum(values) / values.shape[-1]


@cache
def motion_tables(preparation: WindowPreparation) -> MotionTables:
    length, rate = preparation.length, preparation.rate
    bins = max(min(round(FRAME_SECONDS * rate / 2), length // 4, 128), BANDS + 1)
    frame, numbers = 2 * bins, np.arange(BANDS + 1)
    angles = np.outer(np.arange(frame), np.arange(1, bins + 1)) * np.pi / bins
    transform = np.hstack([np.cos(angles), np.sin(angles)]) * np.hanning(frame + 2)[1:-1, None]
    widths = np.diff(numbers + np.round((bins - BANDS) * (numbers / BANDS) ** 3).astype(int))
    bands = np.tile(np.repeat(np.eye(BANDS) / widths, widths, axis=0), (2, 1))

    def lags(least: float, most: float) -> slice:
        first = min(max(round(least * rate), 1), length // 2)
        return slice(first, min(max(round(most * rate), first + 1), length))

    leads = np.round(np.array([-0.15, -0.05, 0, 0.05, 0.15]) * rate).astype(int)
    return MotionTables(
        frames=np.arange(0, length - frame + 1, bins // 2)[:, None] + np.arange(frame),
        transform=(transform - transform.mean(axis=0)).astype(np.float32),
        bands=bands.astype(np.float32),
        ranks=np.round(np.array(QUANTILES) * (length - 1)).astype(np.intp),
        leads=(np.arange(length) + leads[:, None]) % length,
        step_lags=lags(0.35, 2),
        stride_lags=lags(2, 4),
        trough_lags=lags(0.1, 1.5),
    )
