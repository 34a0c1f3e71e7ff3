"""Runs a net for windows in NumPy alone, so that neither scoring nor the server waits for PyTorch."""

from collections.abc import Callable
from functools import partial

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.nets.architecture import NORM_EPSILON, Architecture, Layer
from howdah.lib.nets.weights import Layout

Step = Callable[[Floats], Floats]


class Chain:
    """From (n, 1, frames, channels) to (n, frames, width); under a head, there is one frame.

    Each window has matrix products of its own, so its result does not depend on the others.
    """

    def __init__(self, architecture: Architecture, weights: Floats) -> None:
        self._tensors = Layout(architecture).views(weights)
        steps = (self._step(layer) for layer in architecture.layers)
        self._steps = [step for step in steps if step]

    def __call__(self, inputs: Floats) -> Floats:
        values = inputs[:, 0]
        for step in self._steps:
            values = step(values)
        return values

    def _step(self, layer: Layer) -> Step | None:
        match layer.kind:
            case "frames":
                return partial(_frames, layer.kernel, layer.stride)
            case "norm":
                return partial(_affine, *self._folded(layer))
            case "relu":
                return lambda values: np.maximum(values, 0, out=values)
            case "global_mean_pool":
                return lambda values: np.add.reduce(values, axis=1, keepdims=True) / values.shape[1]
            case "dense":
                weight, bias = (self._tensors[f"{layer.name}.{role}"] for role in ("weight", "bias"))
                return partial(_affine, np.ascontiguousarray(weight.T), bias)
        return None  # a conv, which its norm's step does

    def _folded(self, norm: Layer) -> tuple[Floats, Floats]:
        roles = "weight", "bias", "running_mean", "running_var"
        weight, bias, mean, variance = (self._tensors[f"{norm.name}.{role}"] for role in roles)
        scale = weight / np.sqrt(variance + np.float32(NORM_EPSILON))
        matrix = self._tensors[f"{norm.inputs[0]}.weight"][:, :, 0, 0].T
        return np.ascontiguousarray(matrix * scale), bias - mean * scale


def _frames(kernel: int, stride: int, values: Floats) -> Floats:
    values = np.ascontiguousarray(values)
    count, length, channels = values.shape
    shape = count, (length - kernel) // stride + 1, kernel * channels
    strides = 4 * length * channels, 4 * stride * channels, 4
    return np.ndarray(shape, np.float32, values.data, strides=strides).copy()


def _affine(matrix: Floats, bias: Floats, values: Floats) -> Floats:
    values = values @ matrix
    values += bias
    return values
