"""`lib/activity/motion.py` as nodes, function for function. A test holds the two together."""

import numpy as np

from howdah.lib.activity.motion import BANDS, REST, MotionTables, motion_tables
from howdah.lib.activity.preparation import GRAVITY, WindowPreparation
from howdah.lib.export.fourier import power_spectra, real_transform
from howdah.lib.export.tensor import Tensor, joined

# The rows of a window's signals.
VERTICAL, LEVEL = slice(0, 1), slice(1, 4)


def motion_statistics(axes: Tensor, preparation: WindowPreparation) -> Tensor:
    """(n, 3, length) in m/s² gives (n, WIDTH)."""
    tables, length = motion_tables(preparation), preparation.length
    gravity = axes.cast(np.float64).mean().cast(np.float32)  # a runtime's running sum would look like motion
    down = gravity / (gravity.square().sum(1) + REST).sqrt()
    moving = axes - gravity
    vertical = (down * moving).sum(1)
    signals = joined([vertical, moving - down * vertical])
    energy = moving.square().sum() + REST * length
    parts = [
        *_bands(signals, tables),
        *_rhythm(signals, tables, length),
        *_shapes(signals, tables, length),
        *_directions(signals, length),
        ((size(axes) - GRAVITY).sorted(length).take(tables.ranks) / 10).tanh(),
        (energy / energy.sum(1)).log(),
        down.square() * 6 - 2,
        down / 2,
    ]
    return joined([part.apply("Flatten") for part in parts])


def size(axes: Tensor) -> Tensor:
    """(n, 3, length) gives (n, 1, length)."""
    return axes.square().sum(1).sqrt()


def _bands(signals: Tensor, tables: MotionTables) -> list[Tensor]:
    power = _paired((signals.take(tables.frames) @ tables.transform).square() @ tables.bands)
    power = power.transpose(0, 1, 3, 2) + REST / 2  # (n, 2, BANDS, frames)
    logs = power.log()
    usual = logs.mean()
    loudness = usual.reshape(0, 1, 1, 2 * BANDS).mean()
    return [
        loudness,
        (loudness / 2 + 1.5).tanh(),
        usual - loudness,
        logs.min() - loudness,
        (logs - usual).square().mean().sqrt(),
        (power.part(VERTICAL, 1) / power.sum(1)).mean(),
    ]


def _rhythm(signals: Tensor, tables: MotionTables, length: int) -> list[Tensor]:
    shares = _paired(power_spectra(signals, 2 * length)) + 1e-6
    shares /= shares.sum()
    # The inverse transform of a real, even spectrum is the forward one, but for a factor that cancels.
    mirrored = shares.take(np.r_[0:length, length:0:-1])
    repeats = real_transform(mirrored, 2 * length).take(0)
    repeats /= repeats.take([0])
    logs = shares.log()
    return [
        repeats.part(tables.step_lags).max(),
        repeats.part(tables.stride_lags).max(),
        repeats.part(tables.trough_lags).min(),
        repeats.take([1, 2]),
        (shares * logs).sum(),
        logs.max(),
    ]


def _shapes(signals: Tensor, tables: MotionTables, length: int) -> list[Tensor]:
    jerks = signals - signals.take(np.r_[0, 0 : length - 1])
    vertical_jerk, level_jerk, level_size, vertical = map(
        _scaled,
        (
            jerks.part(VERTICAL, 1),
            size(jerks.part(LEVEL, 1)),
            size(signals.part(LEVEL, 1)),
            signals.part(VERTICAL, 1),
        ),
    )
    return [
        joined([vertical_jerk, level_size, vertical]).sorted(length).take(tables.ranks),
        joined([level_jerk, level_size]) @ vertical.take(0, 1).take(tables.leads.T) / length,
    ]


def _scaled(signal: Tensor) -> Tensor:
    centred = signal - signal.mean()
    return centred / (centred.square().mean().sqrt() + REST**0.5)


def _directions(signals: Tensor, length: int) -> list[Tensor]:
    squares = (signals @ signals.transpose(0, 2, 1) / length).square().part(LEVEL)
    diagonal = signals.square().mean()
    level = diagonal.part(LEVEL, 1).sum(1) + REST
    return [
        squares.part(LEVEL, 1).sum().sum(1) / level.square(),
        (squares.part(VERTICAL, 1).sum() / (level * (diagonal.part(VERTICAL, 1) + REST))).sqrt(),
    ]


def _paired(power: Tensor) -> Tensor:
    return joined([power.part(VERTICAL, 1), power.part(LEVEL, 1).sum(1)])
