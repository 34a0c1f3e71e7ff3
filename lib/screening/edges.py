"""Marr-Hildreth edges. See docs/filters.md."""

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.compiling import compiled


def marr_hildreth(denoised: Floats, threshold: float) -> Floats:
    """The gradient's magnitude where the Laplacian crosses zero and it is above `threshold`; 0 elsewhere.

    Images are (n, H, W). The Laplacian has five points. The gradient is Sobel's, in grey levels a pixel:
    a sharp step of 40 levels has 20. A crossing belongs to the pixel nearer to it, or to both in a tie.
    Borders are mirrored. O(1) a pixel.
    """
    edges = np.empty(denoised.shape, np.float32)
    if edges.size:
        padded = np.pad(denoised, ((0, 0), (2, 2), (2, 2)), "symmetric")
        _mark_edges(np.ascontiguousarray(padded, np.float32), np.float32(threshold), edges)
    return edges


@compiled
def _mark_edges(padded: Floats, threshold: np.float32, edges: Floats) -> None:
    for n in range(len(edges)):
        image = padded[n]
        for row in range(edges.shape[1]):
            for column in range(edges.shape[2]):
                y, x = row + 2, column + 2
                here = _laplacian(image, y, x)
                crossed = _crosses(_laplacian(image, y, x - 1), here, _laplacian(image, y, x + 1))
                crossed |= _crosses(_laplacian(image, y - 1, x), here, _laplacian(image, y + 1, x))
                slope = _slope(image, y, x)
                edges[n, row, column] = slope if crossed & (slope > threshold) else np.float32(0)


@compiled(forceinline=True)
def _laplacian(image: Floats, y: int, x: int) -> np.float32:
    around = (image[y - 1, x] + image[y + 1, x]) + (image[y, x - 1] + image[y, x + 1])
    return around - np.float32(4) * image[y, x]


@compiled(forceinline=True)
def _crosses(before: np.float32, here: np.float32, after: np.float32) -> np.bool_:
    return (
        ((here * before < 0) & (abs(here) <= abs(before)))
        | ((here * after < 0) & (abs(here) <= abs(after)))
        | ((here == 0) & (before * after < 0))
    )


@compiled(forceinline=True)
def _slope(image: Floats, y: int, x: int) -> np.float32:
    falling, rising = image[y + 1, x + 1] - image[y - 1, x - 1], image[y - 1, x + 1] - image[y + 1, x - 1]
    across = (falling + rising) + np.float32(2) * (image[y, x + 1] - image[y, x - 1])
    down = (falling - rising) + np.float32(2) * (image[y + 1, x] - image[y - 1, x])
    return np.sqrt(across * across + down * down) / np.float32(8)
