"""An int8 net in standard ONNX operators that give the reference's integers.

Activations are uint8 and (n, channels, height, width), vectors included. A signed one has 128 added.
"""

from typing import Any

import numpy as np

from howdah.lib.export.graph import Graph
from howdah.lib.integer.formats import Format, keeps_sums
from howdah.lib.integer.model import IntegerModel
from howdah.lib.nets.architecture import INPUT, Layer


def integer_layers(graph: Graph, model: IntegerModel, pixels: str) -> str:
    """From uint8 (n, H, W, C) to the last layer's integers, as int32 (n, classes)."""
    outputs, last = {INPUT: pixels}, model.architecture.layers[-1]
    for layer in model.architecture.layers:
        inputs = [outputs[name] for name in layer.inputs]
        if keeps_sums(model.architecture, layer):
            return _sums(graph, model, layer, *inputs)
        outputs[layer.name] = _layer(graph, model, layer, *inputs)
    stored = graph.cast(graph.node("Flatten", outputs[last.name]), np.int32)
    return graph.node("Add", stored, graph.constant(model.formats[last.name].least, np.int32))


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
        case "add":  # ONNX Runtime makes one pass over bytes of these four
            terms = (
                graph.node("DequantizeLinear", term, *_scale_and_zero(graph, model.formats[name]))
                for name, term in zip(layer.inputs, inputs, strict=True)
            )
            return graph.node("QuantizeLinear", graph.node("Add", *terms), *_scale_and_zero(graph, form))
    return _convolution(graph, model, layer, x)


def _convolution(graph: Graph, model: IntegerModel, layer: Layer, x: str) -> str:
    """Dense layers and norms too, with a window of one."""
    weight, bias, fraction = model.kernels[layer.name]
    weight = weight.reshape(weight.shape + (1,) * (4 - weight.ndim))
    attributes = window(layer) if layer.kind == "conv" else {}
    if layer.inputs == (INPUT,):
        # ONNX has one zero point for all channels, so the means go into the border and the bias.
        x = graph.node("Transpose", _bordered(graph, model, x, layer.padding), perm=(0, 3, 1, 2))
        bias = (bias - weight.sum(axis=(2, 3), dtype=np.int64) @ model.mean).astype(np.int32)
        del attributes["pads"]
    return graph.node(
        "QLinearConv",
        x,
        *_scale_and_zero(graph, model.formats[layer.inputs[0]]),
        graph.constant(weight, name=f"{layer.name}.weight"),
        graph.constant(0.5**fraction, np.float32, f"{layer.name}.scale"),
        graph.constant(0, np.int8, "zero"),
        *_scale_and_zero(graph, model.formats[layer.name]),
        graph.constant(bias, name=f"{layer.name}.bias"),
        group=len(weight) if layer.kind == "norm" else 1,
        **attributes,
    )


def _bordered(graph: Graph, model: IntegerModel, pixels: str, margin: int) -> str:
    """With a border of the mean colour."""
    if not margin:
        return pixels
    height, width, channels = model.architecture.input_shape
    images, colour = graph.node("Shape", pixels, end=1), graph.constant(model.mean, np.uint8, "mean")
    for axis, sides in ((2, (height, margin)), (1, (margin, width + 2 * margin))):
        shape = graph.node("Concat", images, graph.constant((*sides, channels), np.int64), axis=0)
        strip = graph.node("Expand", colour, shape)
        pixels = graph.node("Concat", strip, pixels, strip, axis=axis)
    return pixels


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
