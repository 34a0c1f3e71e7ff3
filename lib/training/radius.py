"""The norm at which Muon holds each layer's kernels."""

from math import sqrt

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.weights import Layout
from howdah.lib.pruning.coupling import norms_after


def kernel_radius(width: int) -> float:
    """That of He's initialisation."""
    return sqrt(2 * width)


def suits_muon(net: Architecture, weights: Floats) -> bool:
    """Muon leaves norms' scales as they are, so one of zero would silence its branch for good.

    Scales other than 1 are also the mark of trained weights, which its long steps would wipe out.
    """
    tensors = Layout(net).views(weights)
    return all((tensors[f"{layer.name}.weight"] == 1).all() for layer in net.layers if layer.kind == "norm")


def at_radius(net: Architecture, weights: Floats) -> Floats:
    """Scale each convolution to its radius, and its norm's statistics with it.

    A cut leaves kernels short. Muon's first step would stretch them, the statistics would lag behind,
    and the outer momentum would take the jump for progress.
    """
    scaled = weights.copy()
    tensors, norms = Layout(net).views(scaled), norms_after(net)
    for layer in (layer for layer in net.layers if layer.kind == "conv"):
        kernels = tensors[f"{layer.name}.weight"]
        length = sqrt(np.square(kernels, dtype=np.float64).sum())
        factor = kernel_radius(layer.width) / length if length else 1
        kernels *= factor
        if layer.name in norms:
            if layer.bias:
                tensors[f"{layer.name}.bias"] *= factor
            tensors[f"{norms[layer.name]}.running_mean"] *= factor
            tensors[f"{norms[layer.name]}.running_var"] *= factor**2
    return scaled
