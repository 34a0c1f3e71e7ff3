"""Scores a whole population of dense nets."""

import numpy as np
from numpy.typing import NDArray

from howdah.lib.arrays import Floats
from howdah.lib.dense.net import DenseNet
from howdah.lib.evolution.fitness_kernel import (
    GRID,
    ROW_BLOCK,
    TILE,
    Nets,
    Rows,
    Scratch,
    SharedUnits,
    add_losses,
)

__all__ = ["ROW_BLOCK", "error_sums"]

CACHE_LINE = 64
SHARING_ROWS = 4096  # with fewer, looking for shared units costs too much of what it can save
MOST_SHARED_UNITS = 4096  # their values on a block of rows take 4 MB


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
    scratch = Scratch(
        _aligned(ROW_BLOCK * width), _aligned(2 * widest * TILE), widest, np.arange(max(net.widths))
    )
    scratch.block.fill(0)  # lanes past the last row are computed too, and a stray subnormal would slow them
    sums = np.zeros(count)
    shared = shared_units(net, population) if rows >= SHARING_ROWS else None
    add_losses(nets, shared, Rows(inputs, targets, rows, bool(classify)), scratch, sums)
    return np.fmin(sums / GRID, np.inf)


def shared_units(net: DenseNet, population: Floats) -> SharedUnits | None:
    """Relatives inherit whole units of the first hidden layer, and each needs computing only once.

    That changes no bit of any result. None if too few units are shared to gain by it.
    """
    if len(net.widths) < 3:
        return None
    genes, width = net.widths[0] + 1, net.widths[1]  # a unit's weights and its bias are one column
    units = population[:, : genes * width].reshape(-1, genes, width).swapaxes(1, 2).copy()
    keys = units.view(f"V{4 * genes}").ravel().tolist()
    distinct = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    if len(distinct) > min(len(keys) // 2, MOST_SHARED_UNITS):
        return None
    weights = np.frombuffer(b"".join(distinct), np.float32).reshape(-1, genes).T.copy()
    numbers = np.fromiter(map(distinct.__getitem__, keys), np.int64, len(keys))
    return SharedUnits(weights, len(distinct), numbers, _aligned(ROW_BLOCK * len(distinct)))


def _aligned(length: int) -> Floats:
    memory = np.empty(length + CACHE_LINE // 4, np.float32)
    return memory[-memory.ctypes.data % CACHE_LINE // 4 :]
