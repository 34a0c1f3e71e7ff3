"""Runs an architecture in PyTorch, through the tuned kernels unless told otherwise."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from howdah.lib.convolution.convolve import convolve, frozen_convolution
from howdah.lib.convolution.norm import batch_norm
from howdah.lib.convolution.workspace import keep_freed_memory
from howdah.lib.cpu import features
from howdah.lib.nets.activations import ACTIVATIONS
from howdah.lib.nets.architecture import INPUT, NORM_EPSILON, Architecture, Layer
from howdah.lib.nets.averaging import averaging_matrix
from howdah.lib.nets.fusion import Group, fuse, outside_inputs

NORM_MOMENTUM = 0.2
NORM_TENSORS = ("running_mean", "running_var", "weight", "bias")


class Network:
    """Reads its float32 weights from `tensors` at every call, so they may be changed in place."""

    def __init__(
        self, architecture: Architecture, tensors: Mapping[str, Tensor], precision: str, tuned: bool = True
    ) -> None:
        self.architecture = architecture
        self.tensors = tensors
        self.precision = precision
        self.tuned = tuned
        self.random: torch.Generator | None = None  # for dropout
        self._groups = fuse(architecture) if tuned else [(layer,) for layer in architecture.layers]
        self._last_reader = {name: group for group in self._groups for name in outside_inputs(group)}
        if tuned:
            keep_freed_memory()

    def __call__(self, images: Tensor, training: bool) -> Tensor:
        """Map float32 images (batch, height, width, channels) to float32 scores (batch, classes).

        In training, norms use the batch's statistics and update their running ones.
        """
        halved = self.precision == "bfloat16"
        run = self._run_tuned if self.tuned else self._run_plain
        outputs = {INPUT: images.bfloat16() if halved else images}
        with torch.autocast(images.device.type, torch.bfloat16, enabled=halved and not self.tuned):
            for group in self._groups:
                result = run(group, training, *(outputs[name] for name in outside_inputs(group)))
                outputs = {name: x for name, x in outputs.items() if self._last_reader.get(name) is not group}
                outputs[group[-1].name] = result
        return result.float()

    def run_layer(self, layer: Layer, *inputs: Tensor) -> Tensor:
        """One layer alone, in plain PyTorch, for inference."""
        return self._run_plain((layer,), False, *inputs)

    def _run_tuned(self, group: Group, training: bool, x: Tensor, other: Tensor | None = None) -> Tensor:
        layer, kinds = group[0], {each.kind for each in group}
        match layer.kind:
            case "conv" if training and x.dtype == torch.bfloat16 and "amx-bf16" in features():
                # oneDNN has Intel's matrix unit, which outruns any vector code.
                with torch.autocast("cpu", torch.bfloat16):
                    for each in group:
                        x = self._run_plain((each,), training, x)
                return x
            case "conv":
                weight, bias = self._tensors_of(layer, "weight", "bias")
                pool, relu = "max_pool" in kinds, "relu" in kinds
                return self._convolve(
                    layer, x, weight, bias, layer.stride, layer.padding, pool=pool, relu=relu
                )
            case "dense":  # BLAS would round a sample differently in batches of different sizes
                weight, bias = self._tensors_of(layer, "weight", "bias")
                weight = weight.flatten().view(*weight.shape, 1, 1)  # via flat, so the gradient is contiguous
                return self._convolve(layer, x.float()[:, None, None], weight, bias).flatten(1)
            case "norm" if x.ndim == 2:  # the kernel takes maps, of one type
                maps = (each.float()[:, None, None] for each in (x, other) if each is not None)
                return Network._run_tuned(self, group, training, *maps).flatten(1)
            case "norm":
                mean, variance, weight, bias = self._tensors_of(layer, *NORM_TENSORS)
                settings = training, NORM_MOMENTUM, NORM_EPSILON
                return batch_norm(
                    x, mean, variance, weight, bias, *settings, residual=other, relu="relu" in kinds
                )
        return self._run_plain(group, training, x, other)

    def _convolve(self, layer: Layer, x: Tensor, *arguments: Any, **fused: Any) -> Tensor:
        return convolve(x, *arguments, **fused)

    def _run_plain(self, group: Group, training: bool, x: Tensor, other: Tensor | None = None) -> Tensor:
        (layer,) = group
        match layer.kind:
            case "relu":
                return x.relu()
            case "add" if other is not None:
                return x + other
            case "dense":
                return functional.linear(x, *self._tensors_of(layer, "weight", "bias"))
            case "global_mean_pool":
                return x.mean((1, 2))
            case "flatten":
                return x.movedim(-1, 1).flatten(1)
            case "dropout" | "channel_dropout":
                return self._dropped(layer, x) if training else x
            case "adaptive_mean_pool":  # on a GPU, PyTorch's own adds its gradients in no fixed order
                rows, columns = (x.new_tensor(averaging_matrix(layer.kernel, side)) for side in x.shape[1:3])
                return torch.einsum("ih,nhwc,jw->nijc", rows, x, columns)
            case kind if kind in ACTIVATIONS:
                return ACTIVATIONS[kind].in_torch(functional, x, layer.amount)
        return self._run_channels_first(layer, training, x.movedim(-1, 1)).movedim(1, -1)

    def _dropped(self, layer: Layer, x: Tensor) -> Tensor:
        shape = x.shape if layer.kind == "dropout" else (len(x), *[1] * (x.ndim - 2), x.shape[-1])
        kept = torch.rand(shape, generator=self.random, device=x.device) >= layer.amount
        return x * kept / (1 - layer.amount)

    def _run_channels_first(self, layer: Layer, training: bool, x: Tensor) -> Tensor:
        match layer.kind:
            case "conv":
                weight, bias = self._tensors_of(layer, "weight", "bias")
                return functional.conv2d(x, weight, bias, layer.stride, layer.padding)
            case "norm":
                mean, variance, weight, bias = self._tensors_of(layer, *NORM_TENSORS)
                return functional.batch_norm(
                    x, mean, variance, weight, bias, training, NORM_MOMENTUM, NORM_EPSILON
                )
            case "max_pool":
                return functional.max_pool2d(x, layer.kernel, layer.stride, layer.padding)
            case "mean_pool":
                return functional.avg_pool2d(x, layer.kernel, layer.stride, layer.padding)
        return functional.max_pool2d(x, x.shape[2:]).flatten(1)

    def _tensors_of(self, layer: Layer, *roles: str) -> list[Any]:
        """None stands for a bias that the layer lacks."""
        return [self.tensors.get(f"{layer.name}.{role}") for role in roles]


class FrozenNetwork(Network):
    """For float32 inference with weights that never change. Its results are `Network`'s, bit for bit."""

    def __init__(self, architecture: Architecture, tensors: Mapping[str, Tensor]) -> None:
        super().__init__(architecture, tensors, "float32")
        self._convolutions: dict[str, Callable[[Tensor], Tensor]] = {}

    def _convolve(self, layer: Layer, x: Tensor, *arguments: Any, **fused: Any) -> Tensor:
        if layer.name not in self._convolutions:
            self._convolutions[layer.name] = frozen_convolution(x, *arguments, **fused)
        return self._convolutions[layer.name](x)
