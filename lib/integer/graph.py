"""An int8 net in standard ONNX operators that give the reference's integers.

Activations are uint8 and (n, channels, height, width), vectors included. A signed one has 128 added.
"""

from math import ceil, gcd
from typing import Any

import numpy as np

from howdah.lib.export.graph import Graph
from howdah.lib.integer.formats import Format, keeps_sums
from howdah.lib.integer.model import IntegerModel, Kernels
from howdah.lib.nets.architecture import INPUT, Layer

PIXELS_IN_A_RUN = 4


def integer_layers(graph: Graph, model: IntegerModel, pixels: str) -> str:
    """From uint8 (n, H, W, C) to the last layer's integers, as int32 (n, classes)."""
    outputs, last = stored_layers(graph, model, pixels), model.architecture.layers[-1]
    if keeps_sums(model.architecture, last):
        return _sums(graph, model, last, outputs[last.inputs[0]])
    stored = graph.cast(graph.node("Flatten", outputs[last.name]), np.int32)
    return graph.node("Add", stored, graph.constant(model.formats[last.name].least, np.int32))


def stored_layers(graph: Graph, model: IntegerModel, pixels: str) -> dict[str, str]:
    """The graph's name for each 8-bit activation."""
    outputs = {INPUT: pixels}
    for layer in model.architecture.layers:
        if not keeps_sums(model.architecture, layer):
            outputs[layer.name] = _layer(graph, model, layer, *(outputs[name] for name in layer.inputs))
    return outputs


def window(layer: Layer) -> dict[str, Any]:
    """The attributes of a convolution or a pool."""
    return {"kernel_shape": [layer.kernel] * 2, "strides": [layer.stride] * 2, "pads": [layer.padding] * 4}


def _layer(graph: Graph, model: IntegerModel, layer: Layer, *inputs: str) -> str:
    x, form = inputs[0], model.formats[layer.name]
    match layer.kind:
        case "relu":  # an unsigned input has saturated at zero already
            return graph.node("Clip", x, _zero(graph, form)) if form.signed else x
        case "max_pool":
            return graph.node("MaxPool", x, **window(layer))
        case "global_max_pool":
            return graph.node("MaxPool", x, kernel_shape=model.architecture.shapes[layer.inputs[0]][:2])
        case "global_mean_pool":
            return _mean(graph, model, layer, x)
        case "conv" if layer.inputs == (INPUT,):
            return _first_convolution(graph, model, layer, x)
        case "add":  # ONNX Runtime makes one pass over bytes of these four
            terms = (
                graph.node("DequantizeLinear", term, *_scale_and_zero(graph, model.formats[name]))
                for name, term in zip(layer.inputs, inputs, strict=True)
            )
            return graph.node("QuantizeLinear", graph.node("Add", *terms), *_scale_and_zero(graph, form))
    return _convolution(graph, model, layer, x)


def _convolution(graph: Graph, model: IntegerModel, layer: Layer, x: str) -> str:
    """Dense layers and norms too, with a window of one."""
    kernels = model.kernels[layer.name]
    if layer.kind == "conv":
        return _multiplied(graph, model, layer, x, kernels, **window(layer))
    weight = kernels.weight.reshape(len(kernels.weight), -1, 1, 1)
    groups = len(weight) if layer.kind == "norm" else 1
    return _multiplied(graph, model, layer, x, kernels._replace(weight=weight), group=groups)


def _first_convolution(graph: Graph, model: IntegerModel, layer: Layer, pixels: str) -> str:
    """ONNX has one zero point for all channels, so the means go into the border and the bias.

    The fast kernels want channels in fours. So a run of pixels is read as one place with all their channels,
    and a run of outputs is written as one. Channels come last in memory, so that moves nothing.
    """
    weight, bias, fraction = model.kernels[layer.name]
    bias = (bias - weight.sum(axis=(2, 3), dtype=np.int64) @ model.mean).astype(np.int32)
    height, width, channels = model.architecture.shapes[layer.name]
    run = gcd(width, PIXELS_IN_A_RUN)
    kernels = Kernels(_for_runs(weight, run, layer.stride), np.tile(bias, run), np.tile(fraction, run))
    x = _bordered(graph, model, pixels, layer.padding, run)
    x = graph.reshape(x, (0, 0, -1, kernels.weight.shape[1]))
    x = graph.node("Transpose", x, perm=(0, 3, 1, 2))
    x = _multiplied(graph, model, layer, x, kernels, strides=[layer.stride] * 2)
    x = graph.reshape(graph.node("Transpose", x, perm=(0, 2, 3, 1)), (0, height, width, channels))
    return graph.node("Transpose", x, perm=(0, 3, 1, 2))


def _for_runs(weight: np.ndarray, run: int, stride: int) -> np.ndarray:
    """(out, in, k, k) → (run · out, run · in, k, runs): a shifted copy for each output of a run."""
    out, channels, side, _ = weight.shape
    runs = ceil(((run - 1) * stride + side) / run)
    copies = np.zeros((run, out, channels, side, runs * run), np.int8)
    for place, copy in enumerate(copies):
        copy[..., place * stride : place * stride + side] = weight
    by_pixel = np.moveaxis(copies.reshape(run * out, channels, side, runs, run), -1, 1)
    return by_pixel.reshape(run * out, run * channels, side, runs)


def _bordered(graph: Graph, model: IntegerModel, pixels: str, margin: int, run: int) -> str:
    """With a border of the mean colour, wider on the right to make whole runs."""
    height, width, channels = model.architecture.input_shape
    whole = ceil((width + 2 * margin) / run) * run
    if whole == width:
        return pixels
    images, colour = graph.node("Shape", pixels, end=1), graph.constant(model.mean, np.uint8, "mean")

    def strip(*sides: int) -> list[str]:
        if not all(sides):
            return []
        shape = graph.node("Concat", images, graph.constant((*sides, channels), np.int64), axis=0)
        return [graph.node("Expand", colour, shape)]

    rows = graph.node(
        "Concat", *strip(height, margin), pixels, *strip(height, whole - width - margin), axis=2
    )
    above = below = strip(margin, whole)
    return graph.node("Concat", *above, rows, *below, axis=1)


def _multiplied(
    graph: Graph, model: IntegerModel, layer: Layer, x: str, kernels: Kernels, **attributes: Any
) -> str:
    return graph.node(
        "QLinearConv",
        x,
        *_scale_and_zero(graph, model.formats[layer.inputs[0]]),
        graph.constant(kernels.weight, name=f"{layer.name}.weight"),
        graph.constant(0.5**kernels.fraction, np.float32, f"{layer.name}.scale"),
        graph.constant(0, np.int8, "zero"),
        *_scale_and_zero(graph, model.formats[layer.name]),
        graph.constant(kernels.bias, name=f"{layer.name}.bias"),
        **attributes,
    )


def _mean(graph: Graph, model: IntegerModel, layer: Layer, x: str) -> str:
    """ONNX Runtime's own multiplies by a rounded 1/n, and misses ties. One division in float64 does not."""
    source, form = model.formats[layer.inputs[0]], model.formats[layer.name]
    height, width, _ = model.architecture.shapes[layer.inputs[0]]

    def number(value: float) -> str:
        return graph.constant(value, np.float64)

    total = graph.node("ReduceSum", graph.cast(x, np.float64), graph.constant((2, 3), np.int64))
    total = graph.node("Add", total, number(source.least * height * width))
    mean = graph.node("Div", total, number(height * width * 2.0 ** (source.fraction - form.fraction)))
    stored = graph.node("Sub", graph.node("Round", mean), number(form.least))
    return graph.cast(graph.node("Min", graph.node("Max", stored, number(0)), number(255)), np.uint8)


def _sums(graph: Graph, model: IntegerModel, layer: Layer, x: str) -> str:
    weight, bias, _ = model.kernels[layer.name]
    products = graph.node(
        "MatMulInteger",
        graph.node("Flatten", x),
        graph.constant(weight.T, name=f"{layer.name}.weight"),
        _zero(graph, model.formats[layer.inputs[0]]),
    )
    return graph.node("Add", products, graph.constant(bias, name=f"{layer.name}.bias"))


def _scale_and_zero(graph: Graph, form: Format) -> tuple[str, str]:
    return graph.constant(0.5**form.fraction, np.float32, "scale"), _zero(graph, form)


def _zero(graph: Graph, form: Format) -> str:
    return graph.constant(-form.least, np.uint8, "zero")
