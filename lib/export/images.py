"""A model of images as an ONNX graph, in float32 or int8."""

from functools import partial

import numpy as np
import onnx

from howdah.lib.export.graph import Graph
from howdah.lib.features.rewriting import Tensors, fold_every_norm, norm_as_line
from howdah.lib.images.scaling import LEAST_DEVIATION
from howdah.lib.integer.graph import integer_layers, window
from howdah.lib.integer.model import ImageModel, IntegerModel
from howdah.lib.nets.activations import ACTIVATIONS
from howdah.lib.nets.architecture import INPUT, Architecture, Layer, Shape
from howdah.lib.nets.averaging import averaging_matrix
from howdah.lib.nets.model import Model
from howdah.lib.nets.weights import Layout

PIXELS = "pixels"


def image_graph(model: ImageModel) -> onnx.ModelProto:
    """From uint8 `pixels` (n, H, W, C) to `probabilities`, `scores` and, for int8, `integers`."""
    graph, shape = Graph("images"), ("n", len(model.classes))
    pixels = graph.input(PIXELS, np.uint8, ("n", *model.architecture.input_shape))
    integers = None
    if isinstance(model, IntegerModel):
        integers = integer_layers(graph, model, pixels)
        scores = graph.node("Mul", graph.cast(integers, np.float32), graph.constant(model.score_units))
    else:
        net, tensors = fold_every_norm(model.architecture, Layout(model.architecture).views(model.weights))
        outputs = float_layers(graph, net, tensors, standardised(graph, model, pixels))
        scores = outputs[net.layers[-1].name]
    graph.output("probabilities", graph.node("Softmax", scores), np.float32, shape)
    graph.output("scores", scores, np.float32, shape)
    if integers:
        graph.output("integers", integers, np.int32, shape)
    return graph.model()


def standardised(graph: Graph, model: Model, pixels: str) -> str:
    """Channels come first from here on, as ONNX has them."""
    x = graph.cast(graph.node("Transpose", pixels, perm=(0, 3, 1, 2)), np.float32)
    x = graph.node("Sub", x, _by_channel(graph, np.array(model.mean)))
    return graph.node("Div", x, _by_channel(graph, np.maximum(model.deviation, LEAST_DEVIATION)))


def float_layers(graph: Graph, net: Architecture, tensors: Tensors, images: str) -> dict[str, str]:
    """The graph's name for each layer's output."""
    outputs = {INPUT: images}
    for layer in net.layers:
        inputs = (outputs[name] for name in layer.inputs)
        outputs[layer.name] = _layer(graph, layer, net.shapes[layer.inputs[0]], tensors, *inputs)
    return outputs


def _layer(graph: Graph, layer: Layer, source: Shape, tensors: Tensors, *inputs: str) -> str:
    match layer.kind:
        case "conv":
            return graph.node("Conv", *inputs, *_weights(graph, layer, tensors), **window(layer))
        case "dense":
            return graph.node("Gemm", *inputs, *_weights(graph, layer, tensors), transB=1)
        case "norm":
            scale, offset = (_by_channel(graph, each, len(source)) for each in norm_as_line(layer, tensors))
            return graph.node("Add", graph.node("Mul", *inputs, scale), offset)
        case "max_pool":
            return graph.node("MaxPool", *inputs, **window(layer))
        case "global_max_pool":
            return graph.node("Flatten", graph.node("GlobalMaxPool", *inputs))
        case "global_mean_pool":
            return graph.node("Flatten", graph.node("GlobalAveragePool", *inputs))
        case "mean_pool":
            return graph.node("AveragePool", *inputs, **window(layer), count_include_pad=1)
        case "adaptive_mean_pool":
            rows, columns = (averaging_matrix(layer.kernel, side) for side in source[:2])
            return _operator(graph, "MatMul", _operator(graph, "MatMul", rows, *inputs), columns.T)
        case "dropout" | "channel_dropout":
            return inputs[0]
        case kind if kind in ACTIVATIONS:
            return ACTIVATIONS[kind].formula(partial(_operator, graph), inputs[0], layer.amount)
    return graph.node({"relu": "Relu", "add": "Add", "flatten": "Flatten"}[layer.kind], *inputs)


def _operator(graph: Graph, name: str, *terms: str | float | np.ndarray) -> str:
    return graph.node(
        name, *(each if isinstance(each, str) else graph.constant(each, np.float32) for each in terms)
    )


def _weights(graph: Graph, layer: Layer, tensors: Tensors) -> list[str]:
    names = (f"{layer.name}.{role}" for role in (("weight", "bias") if layer.bias else ("weight",)))
    return [graph.constant(tensors[name], np.float32, name) for name in names]


def _by_channel(graph: Graph, values: np.ndarray, dimensions: int = 3) -> str:
    return graph.constant(values.reshape(-1, *[1] * (dimensions - 1)), np.float32)
