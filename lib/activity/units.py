"""Work out what a log's times and accelerations are counted in."""

import math

import numpy as np

from howdah.lib.activity.preparation import GRAVITY
from howdah.lib.arrays import Floats
from howdah.lib.errors import HowdahError

TICKS_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
GRAVITY_IN = {"m/s2": GRAVITY, "g": 1.0, "mg": 1000.0}
# A step of 1 is 1 Hz in s or 1 kHz in ms. The first is refused as too slow, so it is the safe guess.
_LONGEST_STEP = 1.25  # seconds
_GRAVITY_SECONDS = 2  # over which motion averages out, while the sensor seldom turns
_MOST_WINDOWS = 96  # looked at


class UnusableLogError(HowdahError):
    """One sensor's samples cannot be used. `reason` is a few words to count them under."""

    def __init__(self, message: str, reason: str = "unusable") -> None:
        super().__init__(message)
        self.reason = reason


def time_unit_of(step: float) -> str:
    """The unit in which a typical step means a rate from 0.8 to 800 Hz."""
    return next((unit for unit, ticks in TICKS_A_SECOND.items() if step <= _LONGEST_STEP * ticks), "ns")


def unit_of(windows: Floats, seconds: float) -> str:
    """The unit in which the steady part of these (n, length, 3) windows is about as large as gravity."""
    windows = windows[:: -(-len(windows) // _MOST_WINDOWS)]
    count = min(max(1, int(seconds / _GRAVITY_SECONDS)), windows.shape[1])
    span = windows.shape[1] // count
    blocks = windows[:, : count * span].reshape(-1, span, 3).astype(np.float64)
    sums = np.einsum("bsa->ba", blocks)
    steady = math.sqrt(middle(np.einsum("ba,ba->b", sums, sums))) / span
    whole = math.sqrt(middle(np.einsum("bsa,bsa->b", blocks, blocks)) / span)
    for unit, gravity in GRAVITY_IN.items():
        # Hard motion without gravity, in m/s², can average to about 1, but is far larger than that.
        if 0.6 * gravity < steady < 1.5 * gravity and whole < 4 * gravity:
            return unit
    raise UnusableLogError(
        f"The steady part of the acceleration is {steady:.3g}, which is not gravity in m/s² (9.8), g (1) or "
        "mg (1000). Give the raw accelerometer's values; or, if gravity was removed from the training data "
        "too, name the unit with --unit.",
        "unit unclear",
    )


def in_metres(samples: Floats, unit: str) -> Floats:
    """Convert to m/s², in place."""
    if GRAVITY_IN[unit] != GRAVITY:
        samples *= np.float32(GRAVITY / GRAVITY_IN[unit])
    return samples


def middle(values: np.ndarray) -> float:
    """The upper median, at a tenth of `np.median`'s cost on few values. Reorders `values`."""
    values.partition(len(values) // 2)
    return float(values[len(values) // 2])
