"""Fourier transforms of real signals, as nodes."""

import numpy as np

from howdah.lib.export.tensor import Tensor


def real_transform(signals: Tensor, size: int) -> Tensor:
    """(n, signals, length) gives (n, signals, size // 2 + 1, 2): `np.fft.rfft(signals, size)`, in two parts.

    A matrix in the operator's place would take 512 MiB for the longest window.
    """
    # In float32, ONNX Runtime's error for a long frame reaches 4% of the spectrogram's floor.
    wide = signals.cast(np.float64)
    wide = wide.apply("Unsqueeze", wide.integers([3]))
    return wide.apply("DFT", wide.integers(size), axis=2, onesided=1).cast(np.float32)


def power_spectra(signals: Tensor, size: int) -> Tensor:
    """(n, signals, length) gives (n, signals, size // 2 + 1)."""
    return real_transform(signals, size).square().sum().reshape(0, 0, 0)
