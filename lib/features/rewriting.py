"""Nets that give the same output, or some of its channels, with less work."""

from dataclasses import replace

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.nets.architecture import NORM_EPSILON, Architecture, Layer
from howdah.lib.nets.fusion import fuse, readers_of

Tensors = dict[str, Floats]
MIXING = ("conv", "dense", "flatten")  # in any other kind, a channel depends on that channel alone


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


def fold_every_norm(net: Architecture, tensors: Tensors) -> tuple[Architecture, Tensors]:
    """Also those before a sum, and those after a max-pool. Convolutions keep their names.

    A negative s would turn a pool's maximum into a minimum. The convolution then takes |s|, and the norm
    stays to apply the signs. So does, whole, a norm that no convolution feeds alone.
    """
    layers, readers, tensors = {layer.name: layer for layer in net.layers}, readers_of(net), dict(tensors)
    for norm in (layer for layer in net.layers if layer.kind == "norm"):
        source = conv = layers.get(layers[norm.name].inputs[0])
        while conv and conv.kind == "max_pool" and len(readers[conv.name]) == 1:
            conv = layers.get(conv.inputs[0])
        if not (source and conv and conv.kind == "conv" and len(readers[conv.name]) == 1):
            continue
        scale, offset = norm_as_line(norm, tensors)
        signs = np.where((scale < 0) & (source is not conv), np.float32(-1), np.float32(1))
        tensors |= _scaled(conv, signs * scale, signs * offset, tensors)
        layers[conv.name] = replace(conv, bias=True)
        if (signs < 0).any():
            tensors |= _signs_only(norm, signs)
            continue
        del layers[norm.name]
        readers[source.name] = readers[norm.name]
        for name in (reader.name for reader in readers[norm.name]):
            inputs = tuple(source.name if each == norm.name else each for each in layers[name].inputs)
            layers[name] = replace(layers[name], inputs=inputs)
    return replace(net, layers=tuple(layers.values())), tensors


def norm_as_line(norm: Layer, tensors: Tensors) -> tuple[Floats, Floats]:
    """s and b of y = s·x + b, for each channel."""
    mean, variance = tensors[f"{norm.name}.running_mean"], tensors[f"{norm.name}.running_var"]
    scale = tensors[f"{norm.name}.weight"] / np.sqrt(variance + np.float32(NORM_EPSILON))
    return scale, tensors[f"{norm.name}.bias"] - scale * mean


def _scaled(conv: Layer, scale: Floats, offset: Floats, tensors: Tensors) -> Tensors:
    return {
        f"{conv.name}.weight": tensors[f"{conv.name}.weight"] * scale[:, None, None, None],
        f"{conv.name}.bias": scale * tensors.get(f"{conv.name}.bias", 0) + offset,
    }


def _signs_only(norm: Layer, signs: Floats) -> Tensors:
    zeros = np.zeros_like(signs)
    roles = {"weight": signs, "bias": zeros, "running_mean": zeros, "running_var": zeros + (1 - NORM_EPSILON)}
    return {f"{norm.name}.{role}": values for role, values in roles.items()}


def _folded(conv: Layer, norm: Layer, tensors: Tensors) -> Tensors:
    weight, bias = _scaled(conv, *norm_as_line(norm, tensors), tensors).values()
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
