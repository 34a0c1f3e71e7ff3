"""Spectrograms of windows: what the autoencoder stack sees."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.arrays import Floats

FRAMES, CHANNELS = 4, 4  # x, y, z and the magnitude
FLOOR = 0.01  # m/s², about a resting phone's noise


def spectrogram_shape(preparation: WindowPreparation) -> tuple[int, int, int]:
    return CHANNELS, FRAMES, _hop(preparation.length) + 1


def spectrograms(samples: Floats) -> Floats:
    """Log amplitudes of Hann frames that overlap by half: (n, length, 3) gives (n, channel, frame, bin).

    A window's result does not depend on the others.
    """
    hop = _hop(samples.shape[1])
    signals = np.empty((len(samples), CHANNELS, samples.shape[1]), np.float32)
    signals[:, :3] = samples.transpose(0, 2, 1)
    signals[:, 3] = np.sqrt(np.square(signals[:, :3]).sum(axis=1))
    frames = sliding_window_view(signals, 2 * hop, axis=2)[:, :, ::hop][:, :, :FRAMES]
    return np.log(np.abs(np.fft.rfft(frames * taper(2 * hop))) + np.float32(FLOOR))


def _hop(length: int) -> int:
    return length // (FRAMES + 1)


@cache
def taper(length: int) -> Floats:
    """Scaled so that a sine's bin holds its amplitude."""
    return (np.hanning(length + 1)[:-1] * 4 / length).astype(np.float32)
