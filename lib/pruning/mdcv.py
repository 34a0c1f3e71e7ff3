"""MDCV: the kernel nearest to its layer's Mahalanobis centre is the one that the others best replace."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from howdah.lib.arrays import Floats

Doubles = NDArray[np.float64]

SHRINKAGE = 0.1  # the ridge, as a part of the mean variance. With none, all distances are equal if n ≤ d
TIE = 1e-7  # so that rounding, which differs between CPUs, does not choose between two equal kernels
MEDIAN_TOLERANCE, MOST_MEDIAN_STEPS = 1e-9, 200
TWIN_COSINE = 0.95
LEAST_SPREAD = 1e-6
TINY = 1e-30


def nearest_first(kernels: Floats | Doubles) -> Iterator[tuple[int, float]]:
    """Yield (row, distance) for all but one of the (n, d) kernels, in the order in which to remove them.

        D_i = √((x_i - c)ᵀ (S + ridge·I)⁻¹ (x_i - c) / min(n - 1, d))        c minimises Σ D_i

    S and c are those of the kernels that remain. A removed kernel's twin stands in for it, so goes last.
    A kernel that is unlike all others lies at about 1, a duplicate at √½, and an average of two below that.
    Only n × n matrices are held: O(n²d + n³) to begin, and O(n²) for each kernel taken.
    """
    wide = np.asarray(kernels, np.float64)
    gram, dimensions = wide @ wide.T, wide.shape[1]
    lengths = np.sqrt(gram.diagonal()) + TINY
    twins = gram / np.outer(lengths, lengths) > TWIN_COSINE
    products, rows = _whitened(gram, dimensions), np.arange(len(gram))
    spared = np.zeros(len(gram), bool)
    while (count := len(rows)) > 1:
        distances = _distances_to_median(products) * np.sqrt(max((count - 1) / dimensions, 1))
        ranks = distances if spared[rows].all() else np.where(spared[rows], np.inf, distances)
        nearest = int(np.flatnonzero(ranks <= ranks.min() + TIE)[-1])
        row, rows = int(rows[nearest]), np.delete(rows, nearest)
        yield row, float(distances[nearest])
        spared[rows[twins[row, rows]][:1]] = True
        products = _without(products, nearest)


def _whitened(gram: Doubles, dimensions: int) -> Doubles:
    """X (XᵀX + r·I)⁻¹ Xᵀ = (G + r·I)⁻¹ G, for centred X and G = XXᵀ."""
    centred = _centre(gram.copy())
    # Where all kernels are equal, their variance is only rounding error.
    variance = max(np.trace(centred), LEAST_SPREAD * np.trace(gram), TINY) / dimensions
    return np.linalg.solve(centred + SHRINKAGE * variance * np.eye(len(gram)), centred).astype(np.float64)


def _distances_to_median(products: Doubles) -> Doubles:
    """Weiszfeld's iteration, with the centre held as a weighted mean of the points."""
    lengths, shares = products.diagonal(), np.full(len(products), 1 / len(products))
    for _ in range(MOST_MEDIAN_STEPS):
        towards = products @ shares
        distances = np.sqrt(np.maximum(lengths - 2 * towards + shares @ towards, TINY))
        shares, before = 1 / distances / (1 / distances).sum(), shares
        if np.abs(shares - before).sum() < MEDIAN_TOLERANCE:
            break
    return distances


def _without(products: Doubles, row: int) -> Doubles:
    """Take a point out of the covariance, by Sherman and Morrison's formula, and centre the rest again."""
    column = np.delete(products[row], row)
    rest = np.delete(np.delete(products, row, 0), row, 1)
    rest += np.outer(column, column / (1 - 1 / len(products) - products[row, row]))
    return _centre(rest)


def _centre(products: Doubles) -> Doubles:
    """In place, move the origin to the points' mean."""
    means = products.mean(axis=0)
    products -= means
    products -= (means - means.mean())[:, None]
    return products
