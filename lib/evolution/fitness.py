"""Scores a whole population of dense nets."""

import numpy as np
from numpy.typing import NDArray

from howdah.lib.arrays import Floats
from howdah.lib.dense.net import DenseNet

ROW_BLOCK = 256
GRID = 2.0**24


def error_sums(
    net: DenseNet, population: Floats, inputs: Floats, targets: Floats, classify: bool
) -> NDArray[np.float64]:
    """Each individual's summed loss, or infinity. Sums over parts of the rows add up exactly, with `+`."""
    sums = np.zeros(len(population))
    with np.errstate(all="ignore"):
        for start in range(0, len(inputs), ROW_BLOCK):
            wanted = targets[start : start + ROW_BLOCK]
            outputs = net.outputs(population, inputs[start : start + ROW_BLOCK])
            if classify:
                chosen = outputs[:, np.arange(len(wanted)), wanted.astype(int)]
                losses = np.logaddexp.reduce(outputs, axis=-1) - chosen
            else:
                losses = (outputs[..., 0] - wanted) ** 2
            sums += np.rint(losses * GRID).sum(axis=1, dtype=np.float64) / GRID
    return np.fmin(sums, np.inf)
