"""The right answer for an int8 model. Every engine must give these integers. Plain, and not fast."""

from collections.abc import Iterator
from functools import reduce
from itertools import product

import numpy as np

from howdah.lib.arrays import Floats, Integers
from howdah.lib.images.decoding import Pixels
from howdah.lib.integer.formats import MOST_SPREAD, keeps_sums
from howdah.lib.integer.model import IntegerModel
from howdah.lib.nets.architecture import INPUT, Layer


def layer_integers(model: IntegerModel, pixels: Pixels) -> dict[str, Integers]:
    """Every layer's output for pixels (n, H, W, C), by name. Maps are (n, height, width, channels)."""
    outputs = {INPUT: pixels.astype(np.int64) - model.mean}
    for layer in model.architecture.layers:
        outputs[layer.name] = _run(model, layer, *(outputs[name] for name in layer.inputs))
    return outputs


def integers(model: IntegerModel, pixels: Pixels) -> Integers:
    """The last layer's: (n, classes)."""
    return layer_integers(model, pixels)[model.architecture.layers[-1].name]


def scores(model: IntegerModel, pixels: Pixels) -> Floats:
    return integers(model, pixels).astype(np.float32) * model.score_units


def divided(dividend: Integers, divisor: Integers | int) -> Integers:
    """To the nearest integer, and a half to the even one."""
    quotient, remainder = np.divmod(dividend, divisor)
    return quotient + (2 * remainder + quotient % 2 > divisor)


def _run(model: IntegerModel, layer: Layer, *inputs: Integers) -> Integers:
    x = inputs[0]
    match layer.kind:
        case "relu":
            return np.maximum(x, 0)
        case "max_pool":
            return reduce(np.maximum, (taps for _, taps in _taps(x, layer, np.iinfo(np.int64).min)))
        case "global_max_pool":
            return x.max(axis=(1, 2))
        case "add":
            first, second = (_aligned(model, layer, *each) for each in zip(layer.inputs, inputs, strict=True))
            rounded = divided(first + second, 1 << MOST_SPREAD)
        case "global_mean_pool":
            total = _aligned(model, layer, layer.inputs[0], x.sum(axis=(1, 2)))
            rounded = divided(total, x.shape[1] * x.shape[2] << MOST_SPREAD)
        case _:
            sums = _sums(model, layer, x)
            if keeps_sums(model.architecture, layer):
                return sums
            rounded = divided(sums, 1 << model.shifts(layer))
    return rounded.clip(model.formats[layer.name].least, model.formats[layer.name].most)


def _aligned(model: IntegerModel, layer: Layer, source: str, values: Integers) -> Integers:
    """With `MOST_SPREAD` more fraction bits than the layer's output, so that none is lost yet."""
    return values << (model.fractions[layer.name] + MOST_SPREAD - model.formats[source].fraction)


def _sums(model: IntegerModel, layer: Layer, x: Integers) -> Integers:
    weight, bias, _ = model.kernels[layer.name]
    if layer.kind == "norm":
        return x * weight + bias
    if layer.kind == "dense":
        return _product(x, weight) + bias
    products = (_product(taps, weight[:, :, *place]) for place, taps in _taps(x, layer, 0))
    return sum(products, bias.astype(np.int64))


def _product(x: Integers, weight: np.ndarray) -> Integers:
    """Sums below 2^53 are exact in float64, which NumPy multiplies far faster than integers."""
    return np.tensordot(x.astype(np.float64), weight.astype(np.float64), (-1, 1)).astype(np.int64)


def _taps(x: Integers, layer: Layer, filling: int) -> Iterator[tuple[tuple[int, int], Integers]]:
    """For each place in the window, what lies under it at every output."""
    margin = (layer.padding, layer.padding)
    padded = np.pad(x, ((0, 0), margin, margin, (0, 0)), constant_values=filling)
    height, width = (side - layer.kernel + 1 for side in padded.shape[1:3])
    for row, column in product(range(layer.kernel), repeat=2):
        under = padded[:, row : row + height : layer.stride, column : column + width : layer.stride]
        yield (row, column), under
