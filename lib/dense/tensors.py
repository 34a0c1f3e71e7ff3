"""A dense net in a model file."""

from itertools import pairwise
from typing import Any

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.dense.net import ACTIVATIONS, DenseNet
from howdah.lib.nets.model_file import Tensors, require_shapes
from howdah.lib.nets.soundness import MOST_LAYERS, require


def dense_tensors(net: DenseNet, weights: Floats) -> Tensors:
    views = (view for matrix, bias in net.layers(weights) for view in (matrix.T, bias))
    return dict(zip(_shapes(net), views, strict=True))


def restore_dense(description: dict[str, Any], tensors: Tensors) -> tuple[DenseNet, Floats]:
    net = DenseNet.from_json(description["net"])
    require(1 < len(net.widths) <= MOST_LAYERS + 1, f"its net must have 1 to {MOST_LAYERS:,} layers")
    is_sound = net.activation in ACTIVATIONS and all(type(each) is int and each > 0 for each in net.widths)
    require(is_sound, "its net is malformed")
    require_shapes(tensors, shapes := _shapes(net))
    return net, np.concatenate([tensors[name].T.ravel() for name in shapes])


def _shapes(net: DenseNet) -> dict[str, tuple[int, ...]]:
    """The file's tensors, in the order of the flat weights."""
    return {
        f"dense{number}.{role}": shape
        for number, (inputs, outputs) in enumerate(pairwise(net.widths), 1)
        for role, shape in (("weight", (outputs, inputs)), ("bias", (outputs,)))
    }
