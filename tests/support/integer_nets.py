"""Small random int8 nets, made to meet ties, saturation and the bounds of exact arithmetic."""

from dataclasses import replace

import numpy as np

from howdah.lib.export.graph import Graph
from howdah.lib.export.images import image_graph
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.integer.formats import MOST_SHIFT, MOST_WEIGHT, formats_of, rounding_layers
from howdah.lib.integer.graph import stored_layers
from howdah.lib.integer.model import IntegerModel, Kernels
from howdah.lib.integer.reference import layer_integers
from howdah.lib.nets.catalogue import Builder

WIDTHS = (1, 3, 4, 7, 8, 16, 24, 33)  # ONNX Runtime has other kernels for multiples of 4, 8 and 16


def random_architecture(random, most_side=17, chain=False):
    """A `chain` has only what the accelerator runs."""

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def add(kind, *inputs, **attributes):
        net.add(f"{kind}{len(net.layers)}", kind, *inputs, **attributes)

    def window():
        kernel = pick(*(side for side in (1, 2, 3, 3, 5) if side <= min(net.shape[:2])))
        return {"kernel": kernel, "stride": pick(1, 1, 1, 2, 3), "padding": pick(0, kernel // 2, kernel // 2)}

    net = Builder((*map(int, random.integers(3, most_side, 2)), pick(1, 3, 3)))
    add("conv", width=pick(*WIDTHS), bias=True, **window())
    for _ in range(random.integers(6)):
        match pick("conv", "conv", "relu", "relu", "max_pool", "norm", "add"):
            case "conv":
                add("conv", width=pick(*WIDTHS), bias=True, **window())
            case "max_pool" | "add" if chain:
                net.halve(f"max_pool{len(net.layers)}")
            case "max_pool":
                add("max_pool", **window())
            case "add":
                shortcut, width = net.last, net.shape[-1]
                if pick(True, False):
                    add("relu")
                add("conv", width=width, kernel=3, padding=1, bias=True)
                if pick(True, False):
                    add("relu")
                add("add", net.last, shortcut)
            case kind:
                add(kind)
    add(pick("global_mean_pool", "global_mean_pool", "global_max_pool"))
    if chain and pick(True, False, False):
        add("relu")
    for kind in pick((), ("dense",), ("dense",), ("dense", "dense"), ("dense", "relu", "dense")):
        add(kind, **({"width": pick(*WIDTHS), "bias": True} if kind == "dense" else {}))
    return net.finish()


def random_model(seed, most_side=17, chain=False):
    """The model, and five images: of noise, and of black and white."""
    random = np.random.default_rng(seed)
    net = random_architecture(random, most_side, chain)
    fractions = {
        layer.name: int(random.choice([-4, 3, 3, 3, 3, 4, 4, 5, 10])) for layer in rounding_layers(net)
    }
    formats, kernels = formats_of(net, fractions), {}
    for spec in (spec for spec in net.tensors if spec.role == "weight"):
        weight, bias, shifts = _random_kernels(random, spec.shape)
        fraction = shifts + fractions.get(spec.layer.name, 0) - formats[spec.layer.inputs[0]].fraction
        kernels[spec.layer.name] = Kernels(weight, bias, fraction.astype(np.int8))
    classes = tuple(map(str, range(*net.shapes[net.layers[-1].name])))
    mean = tuple(map(int, random.integers(256, size=net.input_shape[-1])))
    model = IntegerModel(net, kernels, fractions, classes, ImagePreparation(*net.input_shape, "crop"), mean)
    pixels = random.integers(256, size=(5, *net.input_shape), dtype=np.uint8)
    pixels[3], pixels[4] = 255 * (pixels[3] > 127), 255
    return model, pixels


def cases(model, pixels):
    """Pairs of a graph and the `integers` that it must give: the exported one, and one for the last map."""
    net, expected = model.architecture, layer_integers(model, pixels)
    last_map = [name for name, shape in net.shapes.items() if len(shape) == 3][-1]
    yield image_graph(model), expected[net.layers[-1].name]
    yield _graph_of_layer(model, last_map), expected[last_map].reshape(len(pixels), -1)


def with_weights_doubled(model):
    """The full range of int8, which our files may not have."""
    kernels = {
        name: each._replace(weight=(2 * each.weight.astype(int)).clip(-128, 127).astype(np.int8))
        for name, each in model.kernels.items()
    }
    return replace(model, kernels=kernels)


def _random_kernels(random, shape):
    """Small weights with short shifts make ties, and the largest ones fill 16 bits with a pair."""
    rows = np.empty((shape[0], np.prod(shape[1:], dtype=int)), np.int8)
    shifts = np.empty(len(rows), int)
    for number, row in enumerate(rows):
        most = random.choice([1, MOST_WEIGHT, MOST_WEIGHT])
        row[:] = random.integers(-most, most + 1, len(row))
        if random.random() < 0.3:
            row[:] = most * random.choice([-1, 1], len(row), p=random.dirichlet([1, 1]))
        fitting = np.log2(1 + np.linalg.norm(row.astype(float))) + random.integers(-2, 2)
        shifts[number] = random.choice([0, MOST_SHIFT, max(0, fitting)], p=[0.05, 0.1, 0.85])
    # Half of them on a tie, if the products come to nothing.
    halves = random.integers(-200, 400, len(rows)) << shifts >> 1
    bias = halves + random.integers(-1, 2, len(rows)) * random.integers(2, size=len(rows))
    return rows.reshape(shape), bias.astype(np.int32), shifts


def _graph_of_layer(model, name):
    """Its output is that layer's integers, flat and with channels last. Pooling would hide most errors."""
    graph, net = Graph("layer"), model.architecture
    stored = stored_layers(graph, model, graph.input("pixels", np.uint8, ("n", *net.input_shape)))[name]
    stored = graph.cast(graph.node("Transpose", stored, perm=(0, 2, 3, 1)), np.int32)
    integers = graph.node("Add", stored, graph.constant(model.formats[name].least, np.int32))
    graph.output("integers", graph.reshape(integers, (0, -1)), np.int32, ("n", "values"))
    return graph.model()
