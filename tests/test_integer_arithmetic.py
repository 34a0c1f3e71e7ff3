"""The integer reference against exact fractions, and ONNX Runtime against the reference."""

from fractions import Fraction

import numpy as np
import onnx
from support.integer_nets import cases, random_model

from howdah.lib.export.images import image_graph
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.integer import reference
from howdah.lib.integer.engine import Engine, onnxruntime
from howdah.lib.integer.model import IntegerModel, Kernels
from howdah.lib.nets.catalogue import Builder


def default_session(graph):
    return onnxruntime.InferenceSession(graph.SerializeToString())


def exact_value(model, layer, inputs, place):
    """What one output stands for before it is rounded, from what the inputs stand for."""
    x, (*position, channel) = inputs[0], place
    if layer.kind in ("conv", "max_pool"):
        top, left = (each * layer.stride - layer.padding for each in position)
        window = {
            (row, column): x[top + row, left + column]
            for row, column in np.ndindex(layer.kernel, layer.kernel)
            if 0 <= top + row < x.shape[0] and 0 <= left + column < x.shape[1]
        }
    match layer.kind:
        case "relu":
            return max(x[place], 0)
        case "add":
            return x[place] + inputs[1][place]
        case "max_pool":
            return max(values[channel] for values in window.values())
        case "global_max_pool":
            return x[..., channel].max()
        case "global_mean_pool":
            return x[..., channel].sum() / x[..., channel].size
    weight, bias, fraction = (each[channel] for each in model.kernels[layer.name])
    if layer.kind == "conv":
        total = sum(values @ weight[:, *tap].astype(object) for tap, values in window.items())
    else:
        total = x[place] * int(weight) if layer.kind == "norm" else x @ weight.astype(object)
    return (total + int(bias) * unit(model, layer.inputs[0])) / Fraction(2) ** int(fraction)


def unit(model, name):
    return 1 / Fraction(2) ** model.formats[name].fraction


def test_the_reference_rounds_exact_values_to_even_and_saturates():
    kinds, ties, saturated = set(), 0, 0
    for seed in range(25):
        model, pixels = random_model(seed, most_side=7)
        found = {name: each[0] for name, each in reference.layer_integers(model, pixels[:1]).items()}
        np.testing.assert_array_equal(found["input"], pixels[0] - np.array(model.mean))
        for layer in model.architecture.layers:
            kinds.add(layer.kind)
            inputs = [found[name].astype(object) * unit(model, name) for name in layer.inputs]
            for place in list(np.ndindex(model.architecture.shapes[layer.name]))[::-7][:12]:
                value = exact_value(model, layer, inputs, place)
                if layer.name not in model.formats:
                    assert value == Fraction(float(model.score_units[place])) * int(found[layer.name][place])
                    continue
                value /= unit(model, layer.name)
                least, most = (-128, 127) if model.formats[layer.name].signed else (0, 255)
                assert found[layer.name][place] == min(max(round(value), least), most), (seed, layer, place)
                ties += least < value < most and value.denominator == 2
                saturated += value > most
    assert len(kinds) == 8 and ties > 20 and saturated > 20


def test_onnx_runtime_with_default_options_gives_the_references_integers():
    for seed in range(120):
        model, pixels = random_model(seed)
        model._check_parts_agree()
        for graph, expected in cases(model, pixels):
            (found,) = default_session(graph).run(["integers"], {"pixels": pixels})
            np.testing.assert_array_equal(found, expected, f"seed {seed}")


def test_the_graph_is_standard_and_means_the_same_unoptimised():
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for seed in range(15):
        model, pixels = random_model(seed)
        graph = image_graph(model)
        onnx.checker.check_model(graph, full_check=True)
        assert {node.domain for node in graph.graph.node} == {""}
        session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
        (found,) = session.run(["scores"], {"pixels": pixels})
        np.testing.assert_array_equal(found, reference.scores(model, pixels))


def test_a_mean_that_is_a_tie_goes_to_the_even_integer():
    """Over 42 places, for which 1/n in float32 misses many ties."""
    net = Builder((6, 7, 1))
    net.conv("copy", 1, kernel=1, bias=True)
    net.add("relu", "relu")
    net.add("mean", "global_mean_pool")
    copy = Kernels(np.ones((1, 1, 1, 1), np.int8), np.zeros(1, np.int32), np.zeros(1, np.int8))
    images = ImagePreparation(6, 7, 1, "crop")
    model = IntegerModel(net.finish(), {"copy": copy}, {"copy": 0, "mean": 0}, ("a",), images, (0,))
    lower = np.arange(255, dtype=np.uint8)
    pixels = np.tile(lower[:, None, None, None], (1, 6, 7, 1))
    pixels[:, :3] += 1
    for found in (reference.integers(model, pixels), Engine(model).output("integers", pixels)):
        np.testing.assert_array_equal(found[:, 0], lower + lower % 2)


def test_probabilities_follow_neither_the_batch_nor_the_threads():
    for seed in range(8):
        model, pixels = random_model(seed)
        together, engine = Engine(model, threads=2).probabilities(pixels), Engine(model)
        np.testing.assert_array_equal(together, [engine.probabilities(image[None])[0] for image in pixels])
