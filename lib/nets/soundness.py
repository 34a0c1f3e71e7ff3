"""Checks on an architecture that came from a file, so that running it neither crashes nor fills memory."""

from math import isfinite, prod
from typing import get_args

from howdah.lib.errors import DamagedFileError
from howdah.lib.nets.activations import ACTIVATIONS
from howdah.lib.nets.architecture import DROPOUTS, INPUT, Architecture, Kind, Layer, Shape

MOST_LAYERS = 10_000
MOST_KERNEL = 32
TAKE_ANY_SHAPE = ("relu", "add", "norm", *DROPOUTS, *ACTIVATIONS)
MOST_VALUES = 1 << 30  # for one image; VGG16 at 1024×1024 needs a little over half


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise DamagedFileError(fault)


def check_architecture(net: Architecture) -> None:
    require(0 < len(net.layers) <= MOST_LAYERS, f"its net must have 1 to {MOST_LAYERS:,} layers")
    require(len(net.input_shape) == 3 and _are_counts(*net.input_shape), "its input is not an image")
    defined = {INPUT}
    for number, layer in enumerate(net.layers, 1):
        require(_is_well_formed(layer, defined), f"layer {number} is malformed")
        defined.add(layer.name)
    for number, layer in enumerate(net.layers, 1):
        inputs = [net.shapes[name] for name in layer.inputs]
        require(_fits(layer, inputs, net.shapes[layer.name]), f"layer {number} does not fit its input")
    require(working_values(net) <= MOST_VALUES, "its net needs more than 4 GiB for one image")


def working_values(net: Architecture) -> int:
    """The most values that one image can need at once: all layers' outputs, or one layer's patches."""
    patches = (
        prod(spec.shape[1:]) * prod(net.shapes[spec.layer.name][:-1])
        for spec in net.tensors
        if len(spec.shape) == 4
    )
    return max([sum(map(prod, net.shapes.values())), *patches])


def _are_counts(*values: object, least: int = 1) -> bool:
    return all(type(value) is int and least <= value <= MOST_VALUES for value in values)


def _is_well_formed(layer: Layer, defined: set[str]) -> bool:
    return (
        isinstance(layer.name, str)
        and layer.name not in defined
        and layer.kind in get_args(Kind)
        and len(layer.inputs) == (2 if layer.kind == "add" else 1)
        and defined.issuperset(layer.inputs)
        and _are_counts(layer.kernel, layer.stride)
        and _are_counts(layer.width, layer.padding, least=0)
        and (layer.width > 0) == (layer.kind in ("conv", "dense"))
        and layer.padding <= layer.kernel // 2
        and max(layer.kernel, layer.stride) <= MOST_KERNEL
        and type(layer.amount) is float
        and (0 <= layer.amount < 1 if layer.kind in DROPOUTS else isfinite(layer.amount))
    )


def _fits(layer: Layer, inputs: list[Shape], output: Shape) -> bool:
    dimensions = (1, 3) if layer.kind in TAKE_ANY_SHAPE else (1,) if layer.kind == "dense" else (3,)
    return len(set(inputs)) == 1 and len(inputs[0]) in dimensions and min(output) > 0
