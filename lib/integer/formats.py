"""What the integers of an int8 net stand for, and the bounds that make every engine agree on them."""

from collections.abc import Mapping
from typing import NamedTuple

from howdah.lib.errors import HowdahError
from howdah.lib.nets.architecture import BASIC_KINDS, INPUT, Architecture, Layer
from howdah.lib.nets.fusion import readers_of

# Without VNNI, x86 adds two products in 16 bits, and 2 · 255 · 64 is the most that fits. Taking the bit from
# the activations instead would cost a pass over each map, to clip it.
MOST_WEIGHT = 64
# ONNX Runtime rescales in float32. With these bounds, it rounds only what saturates anyway.
MOST_SHIFT = 16
MOST_SPREAD = 14  # among the fraction lengths that a sum or a mean reads and writes
MOST_FRACTION = 32  # of an activation; twice that for the last layer's sums
MOST_SUM = 2**31 - 1

WEIGHTED = ("conv", "dense", "norm")
COMBINING = ("add", "global_mean_pool")
SELECTING = ("relu", "max_pool", "global_max_pool")  # these round nothing, and keep their input's format


class Format(NamedTuple):
    """An integer q stands for q · 2^−fraction."""

    fraction: int
    signed: bool

    @property
    def least(self) -> int:
        return -128 if self.signed else 0

    @property
    def most(self) -> int:
        return self.least + 255


def keeps_sums(net: Architecture, layer: Layer) -> bool:
    """A dense layer at the end is not rounded to 8 bits, which would make ties among the classes."""
    return layer.kind == "dense" and layer.name == net.layers[-1].name


def require_integer_kinds(net: Architecture) -> None:
    for layer in net.layers:
        if layer.kind not in BASIC_KINDS:
            raise HowdahError(
                f"The layer {layer.name!r} ({layer.kind}) has no int8 form. Build the net from convolutions, "
                "dense layers, norms, ReLUs, sums, max-pools and global pools, "
                "or shrink it with `train --prune`."
            )


def rounding_layers(net: Architecture) -> list[Layer]:
    """Those with a fraction length of their own."""
    require_integer_kinds(net)
    return [layer for layer in net.layers if layer.kind not in SELECTING and not keeps_sums(net, layer)]


def reads_pixels_by_convolution(net: Architecture) -> bool:
    """Only a convolution can take the pixels' deviations into its weights."""
    return all(layer.kind == "conv" for layer in net.layers if INPUT in layer.inputs)


def formats_of(net: Architecture, fractions: Mapping[str, int]) -> dict[str, Format]:
    """Of every activation. One is unsigned if it cannot be negative, or if only ReLUs would see that."""
    readers, rectified = readers_of(net), set[str]()
    for layer in reversed(net.layers):
        if readers[layer.name] and all(
            each.kind == "relu" or (each.kind in SELECTING and each.name in rectified)
            for each in readers[layer.name]
        ):
            rectified.add(layer.name)
    formats = {INPUT: Format(0, signed=False)}
    for layer in net.layers:
        if layer.kind in SELECTING:
            formats[layer.name] = formats[layer.inputs[0]]
        elif not keeps_sums(net, layer):
            can_be_negative = layer.kind in WEIGHTED or any(formats[name].signed for name in layer.inputs)
            signed = can_be_negative and layer.name not in rectified
            formats[layer.name] = Format(fractions[layer.name], signed)
    return formats
