"""A net as plain data: a graph of layers. Shapes, weights and FLOPs follow from it without PyTorch."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, Literal, NamedTuple, Self, get_args

INPUT = "input"
NORM_EPSILON = 1e-5

BasicKind = Literal["conv", "dense", "norm", "relu", "add", "max_pool", "global_max_pool", "global_mean_pool"]
# Only a user's own net has the others.
Kind = Literal[
    BasicKind, "mean_pool", "adaptive_mean_pool", "flatten", "dropout", "channel_dropout",
    "tanh", "sigmoid", "silu", "gelu", "gelu_tanh", "relu6", "hardswish", "leaky_relu", "elu",
]  # fmt: skip
BASIC_KINDS, DROPOUTS = get_args(BasicKind), ("dropout", "channel_dropout")
Role = Literal["weight", "bias", "running_mean", "running_var"]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Layer:
    name: str
    kind: Kind
    inputs: tuple[str, ...]
    width: int = 0  # output channels of a conv or dense layer
    kernel: int = 1  # the side of a window; of the output, for an adaptive pool
    stride: int = 1
    padding: int = 0
    bias: bool = False
    amount: float = 0.0  # a dropout's share, or an activation's slope below zero


class TensorSpec(NamedTuple):
    layer: Layer
    role: Role
    shape: Shape  # as PyTorch has it: (out, in, height, width) for a convolution

    @property
    def name(self) -> str:
        return f"{self.layer.name}.{self.role}"

    @property
    def is_statistic(self) -> bool:
        return self.role in ("running_mean", "running_var")


@dataclass(frozen=True)
class Architecture:
    """Layers stand in running order, and the last gives the output. Maps are (height, width, channels)."""

    input_shape: Shape
    layers: tuple[Layer, ...]

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        """Each layer's output for one sample."""
        shapes = {INPUT: self.input_shape}
        for layer in self.layers:
            shapes[layer.name] = _output_shape(layer, shapes[layer.inputs[0]])
        return shapes

    @cached_property
    def tensors(self) -> tuple[TensorSpec, ...]:
        return tuple(
            spec for layer in self.layers for spec in _tensors(layer, self.shapes[layer.inputs[0]][-1])
        )

    @property
    def forward_flops(self) -> int:
        """For one sample, counted as direct convolution: two operations per multiplication."""
        return sum(flops for _, flops in self._products())

    @property
    def training_flops(self) -> int:
        """The forward pass and both gradients. The input needs no gradient."""
        return sum(flops * (2 if INPUT in layer.inputs else 3) for layer, flops in self._products())

    def _products(self) -> Iterator[tuple[Layer, int]]:
        for spec in self.tensors:
            if len(spec.shape) > 1:
                yield spec.layer, 2 * prod(spec.shape) * prod(self.shapes[spec.layer.name][:-1])

    def up_to(self, name: str) -> Self:
        """That layer, and only those that it depends on."""
        needed = {name}
        for layer in reversed(self.layers):
            if layer.name in needed:
                needed.update(layer.inputs)
        return replace(self, layers=tuple(layer for layer in self.layers if layer.name in needed))

    def without_dropout(self) -> Self:
        """The same net, out of training."""
        layers, sources = list[Layer](), dict[str, str]()
        for layer in self.layers:
            inputs = tuple(sources.get(name, name) for name in layer.inputs)
            if layer.kind in DROPOUTS:
                sources[layer.name] = inputs[0]
            else:
                layers.append(replace(layer, inputs=inputs))
        return replace(self, layers=tuple(layers))

    @property
    def is_basic(self) -> bool:
        """Whether model formats 1 and 2 can hold it. Their norms take only maps."""
        return all(
            layer.kind in BASIC_KINDS and (layer.kind != "norm" or len(self.shapes[layer.name]) == 3)
            for layer in self.layers
        )

    def to_json(self) -> dict[str, Any]:
        stored = asdict(self)
        for layer in stored["layers"]:
            if not layer["amount"]:  # formats 1 and 2 lack it, and their checksums cover this
                del layer["amount"]
        return stored

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        layers = (Layer(**{**layer, "inputs": tuple(layer["inputs"])}) for layer in stored["layers"])
        return cls(tuple(stored["input_shape"]), tuple(layers))


def _output_shape(layer: Layer, shape: Shape) -> Shape:
    match layer.kind:
        case "conv" | "max_pool" | "mean_pool":
            sides = ((side + 2 * layer.padding - layer.kernel) // layer.stride + 1 for side in shape[:2])
            return (*sides, layer.width or shape[-1])
        case "global_max_pool" | "global_mean_pool":
            return shape[-1:]
        case "adaptive_mean_pool":
            return (layer.kernel, layer.kernel, shape[-1])
        case "flatten":  # by channel, row and column, as PyTorch does
            return (prod(shape),)
        case "dense":
            return (layer.width,)
    return shape


def _tensors(layer: Layer, channels: int) -> Iterator[TensorSpec]:
    if layer.kind == "norm":
        for role in ("weight", "bias", "running_mean", "running_var"):
            yield TensorSpec(layer, role, (channels,))
    if layer.kind in ("conv", "dense"):
        window = (layer.kernel, layer.kernel) if layer.kind == "conv" else ()
        yield TensorSpec(layer, "weight", (layer.width, channels, *window))
        if layer.bias:
            yield TensorSpec(layer, "bias", (layer.width,))
