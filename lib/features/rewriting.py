"""Nets that give the same output, or some of its channels, with less work."""

from dataclasses import replace

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.nets.architecture import NORM_EPSILON, Architecture, Layer
from howdah.lib.nets.fusion import fuse, readers_of

Tensors = dict[str, Floats]
MIXING = ("conv", "dense")  # in any other kind of layer, a channel depends on that channel alone


def fold_norms(net: Architecture, tensors: Tensors) -> tuple[Architecture, Tensors]:
    """Put each norm into the convolution that feeds it alone, which takes the norm's name.

        W' = s·W        b' = s·(b − mean) + β        s = γ / √(variance + ε)

    A norm before a residual sum stays, since the sum's pass over the map does it for nothing.
    """
    layers, readers, tensors = {layer.name: layer for layer in net.layers}, readers_of(net), dict(tensors)
    for norm, *followers in fuse(net):
        conv = layers.get(norm.inputs[0])
        is_sole = conv and conv.kind == "conv" and readers[conv.name] == [norm]
        if conv and is_sole and norm.kind == "norm" and all(each.kind != "add" for each in followers):
            tensors |= _folded(conv, norm, tensors)
            layers[norm.name] = replace(layers.pop(conv.name), name=norm.name, bias=True)
    return replace(net, layers=tuple(layers.values())), tensors


def _folded(conv: Layer, norm: Layer, tensors: Tensors) -> Tensors:
    mean, variance = tensors[f"{norm.name}.running_mean"], tensors[f"{norm.name}.running_var"]
    scale = tensors[f"{norm.name}.weight"] / np.sqrt(variance + np.float32(NORM_EPSILON))
    bias = scale * (tensors.get(f"{conv.name}.bias", 0) - mean) + tensors[f"{norm.name}.bias"]
    weight = tensors[f"{conv.name}.weight"] * scale[:, None, None, None]
    return {f"{norm.name}.weight": weight, f"{norm.name}.bias": bias}


def divisible_layers(net: Architecture) -> set[str]:
    """Those of which a group of the output's channels needs only the same channels.

    They reach back to the last convolution on each branch. What that convolution reads is needed whole.
    """
    readers, divisible = readers_of(net), set[str]()
    for layer in reversed(net.layers):
        if all(each.name in divisible and each.kind not in MIXING for each in readers[layer.name]):
            divisible.add(layer.name)
    return divisible
