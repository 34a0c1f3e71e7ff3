"""Scores a whole population of dense nets."""

import numpy as np
from numpy.typing import NDArray

from howdah.lib.arrays import Floats
from howdah.lib.dense.net import DenseNet
from howdah.lib.evolution.fitness_kernel import GRID, ROW_BLOCK, TILE, Nets, Rows, Scratch, add_losses

__all__ = ["ROW_BLOCK", "error_sums"]

CACHE_LINE = 64


def error_sums(
    net: DenseNet, population: Floats, inputs: Floats, targets: Floats, classify: bool
) -> NDArray[np.float64]:
    """Each individual's loss, summed over the rows: cross-entropy, or squared error.

    (P, size), (n, width) and (n,) give (P,). Takes O(P·n·size) time, without the GIL, and no memory
    that grows with n. An individual with a weight or a loss that is NaN or overflows gets infinity.

    A row's loss depends on nothing but the row and the individual, and is rounded to a multiple of 2⁻²⁴.
    So sums over any division of the rows add up to exactly the serial sum, while that is under 2²⁹.
    """
    population, inputs, targets = (np.ascontiguousarray(a, np.float32) for a in (population, inputs, targets))
    count, rows, width, widest = len(population), len(inputs), int(net.widths[0]), int(max(net.widths[1:]))
    shapes = population.shape, inputs.shape, targets.shape
    if shapes != ((count, net.size), (rows, width), (rows,)):  # the kernel checks no bounds
        raise ValueError(f"A population, inputs and targets of shapes {shapes} do not fit {net}.")
    widths = np.array(net.widths, np.int64)
    nets = Nets(population, count, population.shape[1], widths, len(widths) - 2, net.activation)
    scratch = Scratch(_aligned(ROW_BLOCK * width), _aligned(2 * widest * TILE), widest)
    sums = np.zeros(count)
    add_losses(nets, Rows(inputs, targets, rows, bool(classify)), scratch, sums)
    return np.fmin(sums / GRID, np.inf)


def _aligned(length: int) -> Floats:
    """Zeros, because lanes past the last row are computed too, and a stray subnormal would slow them."""
    memory = np.zeros(length + CACHE_LINE // 4, np.float32)
    return memory[-memory.ctypes.data % CACHE_LINE // 4 :]
