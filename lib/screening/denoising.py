"""Cosine non-local means, and the estimate of noise that sets its strength. See docs/filters.md.

Nothing here uses fastmath, so every processor gives the same bytes.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howdah.lib.arrays import Floats, Integers
from howdah.lib.compiling import compiled
from howdah.lib.errors import HowdahError

Greys = NDArray[np.uint8]

WEIGHTS = ("exponential", "cosine")
MAX_PATCH = 21
MAX_SEARCH = 101
MAX_LENGTH_WEIGHT = 1000
STRENGTH = 1.05  # h / σ
ROUNDING_NOISE = 12**-0.5  # what whole grey levels add, so no image has less

_TILE = 128, 128  # at most; its planes stay in the second-level cache
_RESPONSE_PER_SIGMA = 6 * 0.67449  # the mask's length × the median of |N(0, 1)|
_PIXELS, _CHANGE, _TOTAL, _LENGTHS, _SQUARES, _COLUMNS, _WEIGHTS = _PLANES = range(7)
_ZERO, _ONE = np.float32(0), np.float32(1)


def estimate_noise(images: Greys) -> Floats:
    """The standard deviation of the white noise in each of (n, H, W) images, in grey levels.

        σ = median |image ∗ ([1, −2, 1] ⊗ [1, −2, 1])| / (6 × 0.6745)

    Flat windows (padding, clipped highlights) are left out. An image that is mostly flat has σ = 0.
    """
    images = _checked(images)
    medians, counts = np.zeros(len(images), np.float32), np.empty(8 * 255 + 1, np.int64)
    _median_responses(images, np.empty(images.shape[2], np.int16), counts, medians)
    return medians / np.float32(_RESPONSE_PER_SIGMA)


def denoise(
    images: Greys,
    *,
    patch: int = 5,
    search: int = 11,
    weights: str = "exponential",
    length_weight: float = 1.0,
    sigma: float | Floats | None = None,
) -> Floats:
    """Replace each pixel of (n, H, W) images by a weighted mean of the search × search pixels around it.

    For the patches a and b around two pixels, and λ = `length_weight`:

        D = 2·|a|·|b|·(1 − cos(a, b)) + λ·(|a| − |b|)²  =  |a − b|² + (λ − 1)·(|a| − |b|)²
        w = exp(−max(D/n − 2σ², 0) / h²)      or, with weights="cosine",      w = cos(a, b)

    In sums over a patch its rim counts half, which keeps fine print sharper. So n = (patch − 1)².
    `sigma` is in grey levels, one for all or one for each; None estimates it. Borders are mirrored.
    O(patch · search²) a pixel, and beyond the result, the memory of one tile.
    """
    images = _checked(images)
    check_settings(patch, search, weights, length_weight)
    sigmas = estimate_noise(images) if sigma is None else _given_sigmas(sigma, len(images))
    denoised = np.empty(images.shape, np.float32)
    if not images.size:
        return denoised
    margin = patch // 2 + search // 2
    rows, columns = (np.pad(np.arange(side), margin, "reflect") for side in images.shape[1:])
    height, width = map(_even_share, images.shape[1:], _TILE)
    planes = np.zeros((len(_PLANES), (height + 2 * margin) * (width + 2 * margin)), np.float32)
    # Numba compiles a tuple's length and a None in, so sums over a patch unroll and unused terms vanish.
    taps = tuple(range(patch))
    cosine = True if weights == "cosine" else None
    extra = None if length_weight == 1 or cosine else np.float32(length_weight - 1)
    tile = height, width
    sigmas = np.maximum(sigmas, np.float32(ROUNDING_NOISE))
    _denoise(images, sigmas, rows, columns, tile, taps, search // 2, cosine, extra, planes, denoised)
    return denoised


def _checked(images: Greys) -> Greys:
    if images.dtype != np.uint8 or images.ndim != 3:
        raise HowdahError(f"Give grey images as uint8 (n, H, W), not as {images.dtype} {images.shape}.")
    images = np.ascontiguousarray(images).view()
    images.flags.writeable = False  # or Numba would compile once for each kind of array
    return images


def check_settings(patch: int, search: int, weights: str, length_weight: float) -> None:
    for name, side, limit in ("patch", patch, MAX_PATCH), ("search window", search, MAX_SEARCH):
        if not isinstance(side, int) or side not in range(1, limit + 1, 2):
            raise HowdahError(f"The {name} must be an odd number of pixels from 1 to {limit}, not {side}.")
    if weights not in WEIGHTS:
        raise HowdahError(f"The weights must be {' or '.join(WEIGHTS)}, not {weights!r}.")
    if not 0 <= length_weight <= MAX_LENGTH_WEIGHT:
        raise HowdahError(f"The length weight must be from 0 to {MAX_LENGTH_WEIGHT}, not {length_weight}.")


def _given_sigmas(sigma: float | Floats, count: int) -> Floats:
    sigmas = np.asarray(sigma)
    if sigmas.shape not in ((), (count,)) or not np.all((sigmas >= 0) & (sigmas <= 255)):
        raise HowdahError("Sigma must be from 0 to 255 grey levels: give one number, or one for each image.")
    return np.full(count, sigmas, np.float32)


def _even_share(length: int, limit: int) -> int:
    return math.ceil(length / math.ceil(length / limit))


@compiled
def _median_responses(images: Greys, line: NDArray[np.int16], counts: Integers, medians: Floats) -> None:
    count, height, width = images.shape
    for n in range(count):
        counts[:] = 0
        for y in range(height - 2):
            _responses(images[n, y], images[n, y + 1], images[n, y + 2], line)
            for x in range(width - 2):
                if line[x] >= 0:
                    counts[line[x]] += 1
        windows = counts.sum()
        if windows and 2 * windows >= (height - 2) * (width - 2):
            medians[n] = _histogram_median(counts, windows)


@compiled
def _responses(above: Greys, row: Greys, below: Greys, line: NDArray[np.int16]) -> None:
    """The size of the mask's response along a row, and −1 for a flat window."""
    for x in range(len(row) - 2):
        response, differs = 0, False
        for k in range(3):
            bend: Any = np.int64(above[x + k]) - 2 * np.int64(row[x + k]) + np.int64(below[x + k])
            response += -2 * bend if k == 1 else bend
            differs |= (above[x + k] != row[x]) | (row[x + k] != row[x]) | (below[x + k] != row[x])
        line[x] = abs(response) if differs else -1


@compiled
def _histogram_median(counts: Integers, total: int) -> float:
    """A whole number stands for all that would round to it, so the median does not move in steps."""
    value, left = 0, total / 2
    while counts[value] < left:
        left -= counts[value]
        value += 1
    return value - 0.5 + left / counts[value] if value else 0.5 * left / counts[0]


@compiled(error_model="numpy")
def _denoise(
    images: Greys,
    sigmas: Floats,
    rows: Integers,
    columns: Integers,
    tile: tuple[int, int],
    taps: tuple[int, ...],
    reach: int,
    cosine: bool | None,
    extra: np.float32 | None,
    planes: Floats,
    denoised: Floats,
) -> None:
    """`rows` and `columns` give the source of each row and column of a mirrored image."""
    margin = len(taps) // 2 + reach
    pixels, change, total = planes[_PIXELS], planes[_CHANGE], planes[_TOTAL]
    for n in range(len(images)):
        for top in range(0, images.shape[1], tile[0]):
            for left in range(0, images.shape[2], tile[1]):
                height, width = min(tile[0], images.shape[1] - top), min(tile[1], images.shape[2] - left)
                stride = width + 2 * margin
                for y in range(height + 2 * margin):
                    source, line, places = images[n, rows[top + y]], pixels[y * stride :], columns[left:]
                    for x in range(stride):
                        line[x] = source[np.uint64(places[x])]
                size = (height - 1) * stride + width
                _filter_tile(planes, size, stride, taps, reach, sigmas[n], cosine, extra)
                for y in range(height):
                    line, result = pixels[(y + margin) * stride + margin :], denoised[n, top + y, left:]
                    changes, totals = change[y * stride :], total[y * stride :]
                    for x in range(width):
                        result[x] = min(max(line[x] + changes[x] / totals[x], _ZERO), np.float32(255))


@compiled(error_model="numpy")
def _filter_tile(
    planes: Floats,
    size: int,
    stride: int,
    taps: tuple[int, ...],
    reach: int,
    sigma: np.float32,
    cosine: bool | None,
    extra: np.float32 | None,
) -> None:
    """Sum w·(neighbour − pixel) and w for `size` places, from the tile's first pixel to its last.

    A plane is a tile with its margins, row after row. So an offset is one number, and each step is one
    long loop, however narrow the image. What lands in the margins is never read.
    Summing differences leaves a flat area exactly flat.
    """
    pixels, change, total, lengths = planes[_PIXELS], planes[_CHANGE], planes[_TOTAL], planes[_LENGTHS]
    squares, columns, weights = planes[_SQUARES], planes[_COLUMNS], planes[_WEIGHTS]
    # Indices are those of a patch's top left corner.
    first, centre, tail = reach * (stride + 1), len(taps) // 2 * (stride + 1), len(taps) - 1
    if cosine is not None or extra is not None:
        _patch_lengths(planes, stride, taps, lengths[: size + 2 * first])
    for i in range(size):
        change[i], total[i] = 0, 1
    for down in range(reach + 1):
        for across in range(-reach if down else 1, reach + 1):
            # w(p, p + offset) = w(p + offset, p): one plane of weights serves both directions.
            offset = down * stride + across
            start, count = first - offset, size + offset
            _squared_differences(pixels[start:], pixels[first:], squares[: count + tail * (stride + 1)])
            _sum_down(squares, stride, taps, columns[: count + tail])
            _weigh(columns, lengths[start:], lengths[first:], taps, sigma, cosine, extra, weights[:count])
            _accumulate(pixels[start + centre :], weights, offset, change[:size], total)


@compiled
def _patch_lengths(planes: Floats, stride: int, taps: tuple[int, ...], out: Floats) -> None:
    pixels, squares, columns = planes[_PIXELS], planes[_SQUARES], planes[_COLUMNS]
    for i in range(len(pixels)):
        squares[i] = pixels[i] * pixels[i]
    _sum_down(squares, stride, taps, columns[: len(out) + len(taps) - 1])
    for i in range(len(out)):
        out[i] = np.sqrt(_patch_sum(columns, i, 1, taps))


@compiled(forceinline=True)
def _patch_sum(values: Floats, start: int, step: int, taps: tuple[int, ...]) -> np.float32:
    """Along one axis, with the two ends counted half. Unsigned indices spare a test for negative ones."""
    total = np.float32(0.5) * (values[np.uint64(start)] + values[np.uint64(start + (len(taps) - 1) * step)])
    for k in range(1, len(taps) - 1):
        total += values[np.uint64(start + k * step)]
    return total


@compiled
def _squared_differences(a: Floats, b: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = (a[i] - b[i]) * (a[i] - b[i])


@compiled
def _sum_down(squares: Floats, stride: int, taps: tuple[int, ...], out: Floats) -> None:
    for i in range(len(out)):
        out[i] = _patch_sum(squares, i, stride, taps)


@compiled(error_model="numpy")
def _weigh(
    columns: Floats,
    a: Floats,
    b: Floats,
    taps: tuple[int, ...],
    sigma: np.float32,
    cosine: bool | None,
    extra: np.float32 | None,
    out: Floats,
) -> None:
    """`columns` sum across to |a − b|². `a` and `b` are the patches' lengths, and `extra` is λ − 1."""
    variance = max(len(taps) - 1, 1) ** 2 * sigma * sigma
    allowance, scale = np.float32(2 * variance), np.float32(1 / (32 * STRENGTH**2 * variance))
    for i in range(len(out)):
        distance = _patch_sum(columns, i, 1, taps)
        if cosine is not None:
            gap, product = a[i] - b[i], a[i] * b[i]
            # A black patch has no direction.
            out[i] = _ONE - (distance - gap * gap) / (product + product) if product > 0 else _ZERO
        else:
            if extra is not None:
                distance += extra * (a[i] - b[i]) * (a[i] - b[i])
            out[i] = _decay((distance - allowance) * scale)


@compiled(forceinline=True)
def _decay(t: np.float32) -> np.float32:
    """exp(−32·max(t, 0)) to within 1e-5, in arithmetic that vectorises: a cubic, squared five times."""
    t = t if t > _ZERO else _ZERO
    t = t if t < _ONE else _ONE  # short of the cubic's root, and of slow subnormals
    power = _ONE - t * (_ONE - t * (np.float32(1 / 2) - t * np.float32(1 / 6)))
    for _ in range(5):
        power *= power
    return power


@compiled
def _accumulate(behind: Floats, weights: Floats, offset: int, change: Floats, total: Floats) -> None:
    here, ahead, forward = behind[offset:], behind[2 * offset :], weights[offset:]
    for i in range(len(change)):
        back, forth = weights[i], forward[i]
        change[i] += back * (behind[i] - here[i]) + forth * (ahead[i] - here[i])
        total[i] += back + forth
