"""What the default net sees: a window's motion along and across gravity, whichever way the phone lies."""

import numpy as np

from howdah.lib.arrays import Floats

CHANNELS = 7
LEAST_POWER = 1e-4  # (m/s²)², about a resting phone's noise


def motion_channels(samples: Floats) -> Floats:
    """(n, length, 3) gives (n, length, CHANNELS). A window's result does not depend on the others."""
    gravity = samples.mean(axis=1, keepdims=True)
    down = gravity / (np.sqrt(np.square(gravity).sum(axis=2, keepdims=True)) + 1e-6)
    moving = samples - gravity
    power = np.square(moving).sum(axis=2)
    strength = np.sqrt(power.mean(axis=1, keepdims=True) + LEAST_POWER)
    vertical = (moving * down).sum(axis=2)
    total = np.sqrt(np.square(samples).sum(axis=2))
    channels = np.empty((*samples.shape[:2], CHANNELS), np.float32)
    channels[..., 0] = vertical * 1.5 / strength
    channels[..., 1] = np.sqrt(np.maximum(power - np.square(vertical), 0)) * 1.5 / strength - 0.8
    channels[..., 2] = (total - total.mean(axis=1, keepdims=True)) * 1.5 / strength
    channels[..., 3] = np.log(strength) / 2
    channels[..., 4:] = 2 * np.abs(down) - 1
    return channels
