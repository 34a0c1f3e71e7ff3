"""Random shifts and mirroring, a batch at a time."""

from collections.abc import Sequence
from math import prod
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from howdah.lib.arrays import Integers
from howdah.lib.datasets.shards import ImageShard
from howdah.lib.images.decoding import Pixels

SHIFT_FRACTION = 1 / 16
SAMPLED_VALUES = 60_000_000
CHUNK = 64

Places = list[Integers]  # that broadcast to (n, H, W), and add up to each pixel's place in the batch
AnyPixels = TypeVar("AnyPixels", bound=Any)


def random_places(shape: tuple[int, ...], mirrored: NDArray[np.bool_], random: np.random.Generator) -> Places:
    """Shift each image by up to a sixteenth of its side, reflecting at the edges, and mirror those marked."""
    (height, width, _), count = shape, len(mirrored)
    reach = int(min(height, width) * SHIFT_FRACTION)
    down, across = random.integers(2 * reach + 1, size=(2, count, 1))
    rows = np.pad(np.arange(height), reach, "reflect")[down + np.arange(height)]
    columns = np.pad(np.arange(width), reach, "reflect")[across + np.arange(width)]
    columns[mirrored] = width - 1 - columns[mirrored]
    return [((np.arange(count)[:, None] * height + rows) * width)[:, :, None], columns[:, None]]


def taken_from(pixels: AnyPixels, places: Sequence[Any]) -> AnyPixels:
    """For (n, H, W, C), in NumPy or on any device of PyTorch's."""
    flat, rows, columns = pixels.reshape(-1, pixels.shape[-1]), *places
    return flat.take(rows + columns, axis=0) if isinstance(flat, np.ndarray) else flat[rows + columns]


def faces_one_way(shard: ImageShard) -> bool:
    """Whether some class looks different in a mirror, as letters, arrows and slanted textures do.

    Each feature changes sign in a mirror, so in a class that has no handedness its mean is zero.
    A mean counts when it is both large (0.6 deviations) and no accident (4.5 standard errors).
    """
    rows = np.arange(min(len(shard.labels), SAMPLED_VALUES // prod(shard.preparation.shape)))
    features = np.vstack([_handedness(shard.pixels(part)) for part in np.split(rows, rows[CHUNK::CHUNK])])
    labels = shard.labels[rows]
    for label in np.flatnonzero(np.bincount(labels) >= 4):
        members = features[labels == label]
        effect = np.abs(members.mean(0)) / (members.std(0, ddof=1) + 0.01)
        if effect.max() > max(0.6, 4.5 / np.sqrt(len(members))):
            return True
    return False


def _handedness(pixels: Pixels) -> NDArray[np.float64]:
    """Left minus right brightness on a coarse grid, and the slant and skew of the edges."""
    grey = pixels.mean(axis=3)
    grey = np.pad(grey, ((0, 0), (1, 1), (1, 1)), mode="edge")
    across, down = np.diff(grey, axis=2), np.diff(grey, axis=1)
    across, down = across[:, 1:] + across[:, :-1], down[:, :, 1:] + down[:, :, :-1]
    energy = (across**2 + down**2).mean((1, 2)) + 1
    slant = (across * down).mean((1, 2)) / energy
    skew = (across * np.abs(across)).mean((1, 2)) / energy
    contrast = (grey - grey[:, :, ::-1]) / (grey.std((1, 2), keepdims=True) + 1)
    bands = np.array_split(contrast, 3, axis=1)
    cells = [
        cell.mean((1, 2)) for band in bands for cell in np.array_split(band, min(6, band.shape[2]), 2)[:3]
    ]
    return np.column_stack([slant, skew, *cells])
