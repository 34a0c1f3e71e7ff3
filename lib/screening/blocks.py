"""From images to the moments of their blocks, and from surviving blocks to what a net is given."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from howdah.lib.arrays import Floats, Integers
from howdah.lib.images.decoding import Pixels
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.screening.denoising import denoise, estimate_noise
from howdah.lib.screening.edges import marr_hildreth
from howdah.lib.screening.fci import Mask, reaching
from howdah.lib.screening.options import BlockOptions
from howdah.lib.screening.quadtree import keys_of
from howdah.lib.screening.record import Screening

EDGE_GAIN = 4  # an edge map's bytes, for a gradient of one grey level a pixel
MOST_HIDDEN_NOISE = 5  # in grey levels; more than this at half size is taken for texture
BAR_LEVEL = 8  # padding is black, give or take JPEG's ringing
_BATCH_PIXELS = 1 << 22
_CACHED_PIXELS = 1 << 17


class Filtered(NamedTuple):
    denoised: Floats
    edges: Floats
    peaks: Floats  # each image's strongest edge, even if that is below the threshold


def batch_length(images: ImagePreparation) -> int:
    return max(1, _BATCH_PIXELS // (images.height * images.width))


def filtered(pixels: Pixels, options: BlockOptions) -> Filtered:
    """Map (n, H, W, C) images to (n, H, W) maps. No image's result depends on another."""
    grey = _grey(pixels)
    bars = _bars(grey)
    result = Filtered(*(np.zeros(shape, np.float32) for shape in (grey.shape, grey.shape, len(grey))))
    step = max(1, _CACHED_PIXELS // grey[0].size)
    for top, bottom, left, right in np.unique(bars, axis=0):
        alike = np.flatnonzero((bars == (top, bottom, left, right)).all(axis=1))
        for start in range(0, len(alike), step):
            inside = np.s_[
                alike[start : start + step], top : grey.shape[1] - bottom, left : grey.shape[2] - right
            ]
            denoised = _denoised(grey[inside], options)
            result.denoised[inside] = denoised
            edges = marr_hildreth(_unshaded(denoised, options.shading), 0)
            result.peaks[inside[0]] = edges.max(axis=(1, 2))
            result.edges[inside] = edges * (edges > options.edge_threshold)
    return result


def _grey(pixels: Pixels) -> Pixels:
    if pixels.shape[3] == 1:
        return pixels[..., 0]
    red, green, blue = (pixels[..., channel].astype(np.uint16) for channel in range(3))
    return ((77 * red + 150 * green + 29 * blue + 128) >> 8).astype(np.uint8)


def _bars(grey: Pixels) -> Integers:
    """(n, 4): the padding at the top, bottom, left and right. Its border would give a blank frame edges."""
    lines = grey.max(axis=2) > BAR_LEVEL, grey.max(axis=1) > BAR_LEVEL
    dark = np.array([(each.argmax(axis=1), each[:, ::-1].argmax(axis=1)) for each in lines])  # (axis, end, n)
    is_even = (abs(dark[:, 0] - dark[:, 1]) <= 1) & dark.any(axis=1)
    is_padding = is_even & ~is_even[::-1]  # black all round is a background
    return (dark * is_padding[:, None]).reshape(4, -1).T


def _denoised(grey: Pixels, options: BlockOptions) -> Floats:
    """JPEG removes the finest noise, which the estimate goes by. What it leaves shows at half size."""
    even = grey[:, : grey.shape[1] & ~1, : grey.shape[2] & ~1].astype(np.uint16)
    rows = even[:, ::2] + even[:, 1::2]
    halved = ((rows[:, :, ::2] + rows[:, :, 1::2] + 2) >> 2).astype(np.uint8)
    sigma = np.maximum(estimate_noise(grey), np.minimum(2 * estimate_noise(halved), MOST_HIDDEN_NOISE))
    return denoise(
        grey, weights=options.denoiser, length_weight=options.length_weight, sigma=np.minimum(sigma, 255)
    )


def _unshaded(images: Floats, radius: int) -> Floats:
    """Less the local mean: a blurred edge of high contrast is as steep as a faint sharp one, until then."""
    if not radius:
        return images
    side, (_, height, width) = 2 * radius + 1, images.shape
    padded = np.pad(images, ((0, 0), (radius, radius), (radius, radius)), "reflect")
    rows = reduce(np.add, (padded[:, offset : offset + height] for offset in range(side)))
    sums = reduce(np.add, (rows[:, :, offset : offset + width] for offset in range(side)))
    return images - np.divide(sums, side**2, dtype=np.float32)


def _cut(images: np.ndarray, side: int) -> np.ndarray:
    """(n, H, W, ...) as (n, blocks, ..., side, side), row by row. The last of a line may overlap."""
    down, across = (np.minimum(np.arange(0, length, side), length - side) for length in images.shape[1:3])
    windows = sliding_window_view(images, (side, side), axis=(1, 2))
    return windows[:, down.repeat(len(across)), np.tile(across, len(down))]


def block_moments(edges: Floats, side: int) -> Floats:
    """(n, H, W) edge maps as (n, blocks, 2): each block's mean and standard deviation."""
    moments = []
    step = max(1, _CACHED_PIXELS // edges[0].size)
    for start in range(0, len(edges), step):
        blocks = _cut(edges[start : start + step], side).astype(np.float64, order="C")
        values = blocks.reshape(*blocks.shape[:2], -1)
        means = values.mean(axis=2, keepdims=True)
        values -= means
        deviations = np.sqrt(np.square(values, out=values).mean(axis=2, keepdims=True))
        moments.append(np.concatenate([means, deviations], axis=2, dtype=np.float32))
    return np.concatenate(moments)


def covered(kept: Mask, side: int, height: int, width: int) -> Mask:
    """From (blocks,) to (H, W, 1). Pixels where two blocks overlap go with the first."""
    grid = kept.reshape(-(-height // side), -1)
    return grid.repeat(side, axis=0).repeat(side, axis=1)[:height, :width, None]


def edge_images(edges: Floats) -> Pixels:
    return np.minimum(np.rint(edges * EDGE_GAIN), 255).astype(np.uint8)[..., None]


def kept_part(image: Pixels, kept: Mask, options: BlockOptions) -> Pixels:
    """One (H, W, C) image or edge map with its other blocks black, or its (tiles, side, side, C)."""
    if options.output == "tiles":
        return np.ascontiguousarray(_cut(image[None], options.side)[0, kept].transpose(0, 2, 3, 1))
    return image * covered(kept, options.side, *image.shape[:2])


def screen_unlabelled(pixels: Pixels, screening: Screening) -> Iterator[Pixels]:
    """A block stays if it reaches ε with one of the reference. An image with no such block stays whole."""
    edges = filtered(pixels, screening).edges
    keys = keys_of(block_moments(edges, screening.side).reshape(-1, 2))
    kept = reaching(keys, screening.reference_blocks(), screening.epsilon, 1).reshape(len(pixels), -1)
    kept[~kept.any(axis=1)] = True
    for image, blocks in zip(
        edge_images(edges) if screening.output == "edges" else pixels, kept, strict=True
    ):
        yield kept_part(image, blocks, screening)
