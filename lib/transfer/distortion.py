"""A new view of an image: a random rotation, and Gaussian noise."""

from math import ceil, radians, sin

import numpy as np
from PIL import Image

from howdah.lib.images.decoding import Pixels, as_image

MOST_DEGREES = 20  # further, and a 6 or a texture's grain may turn into another class
MOST_NOISE = 0.15  # of the image's own deviation, so that a faint texture is not drowned


def distorted(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """(H, W, C) in and out. The noise is in brightness alone, so a grey image stays grey."""
    turned = rotated(pixels, random.uniform(-MOST_DEGREES, MOST_DEGREES))
    noise = random.normal(0, random.uniform(0, MOST_NOISE) * pixels.std(), (*pixels.shape[:2], 1))
    return np.clip(np.rint(turned + noise), 0, 255).astype(np.uint8)


def rotated(pixels: Pixels, degrees: float) -> Pixels:
    """The corners are filled by reflection."""
    height, width, _ = pixels.shape
    margin = ceil(max(height, width) / 2 * abs(sin(radians(degrees)))) + 2  # bicubic reads two further
    padded = np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)), mode="symmetric")
    turned = np.asarray(as_image(padded).rotate(degrees, Image.Resampling.BICUBIC)).reshape(padded.shape)
    return turned[margin:-margin, margin:-margin]
