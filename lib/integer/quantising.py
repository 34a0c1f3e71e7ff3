"""From a float model and some of its images to an int8 model."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import permutations

import numpy as np

from howdah.lib.arrays import Floats, equal_ranges
from howdah.lib.errors import HowdahError
from howdah.lib.features.rewriting import MIXING, Tensors, fold_every_norm, norm_as_line
from howdah.lib.images.decoding import Pixels
from howdah.lib.images.scaling import LEAST_DEVIATION
from howdah.lib.integer.calibration import Activity, Doubles, observe
from howdah.lib.integer.formats import (
    COMBINING,
    MOST_FRACTION,
    MOST_SHIFT,
    MOST_SPREAD,
    MOST_WEIGHT,
    SELECTING,
    WEIGHTED,
    formats_of,
    reads_pixels_by_convolution,
    require_integer_kinds,
    rounding_layers,
)
from howdah.lib.integer.model import IntegerModel, Kernels
from howdah.lib.nets.architecture import INPUT, Architecture, Layer
from howdah.lib.nets.fusion import readers_of
from howdah.lib.nets.model import Model
from howdah.lib.nets.weights import Layout

MOST_BIAS = 2**30  # leaves half of an int32 for the products
WEIGHTS_AT_ONCE = 1 << 20
FINER_TRIES = 3  # fraction lengths, from the one at which no weight saturates


def require_quantisable(net: Architecture) -> None:
    require_integer_kinds(net := net.without_dropout())
    if not reads_pixels_by_convolution(net):
        raise HowdahError("Only a net that starts with a convolution can be made int8.")


def quantise(model: Model, batches: Iterable[Pixels]) -> IntegerModel:
    """`batches` are (n, H, W, C), as the net takes them. They are read once, and a hundred images will do."""
    require_quantisable(net := model.architecture)
    net, tensors = fold_every_norm(net.without_dropout(), Layout(net).views(model.weights))
    weighted = [layer for layer in net.layers if layer.kind in WEIGHTED]
    witnesses = {layer.name: _witness(net, layer) for layer in rounding_layers(net)}
    watched = sorted({*witnesses.values(), *(layer.inputs[0] for layer in weighted)})
    seen = observe(model, net, tensors, watched, batches)
    fractions = _activation_fractions(net, {name: seen[each] for name, each in witnesses.items()})
    formats, kernels = formats_of(net, fractions), {}
    for layer in weighted:
        source = layer.inputs[0]
        line = _as_integers_see(model, layer, tensors, seen[source])
        kernels[layer.name] = _kernels(*line, formats[source].fraction, fractions.get(layer.name))
        if not kernels[layer.name].sums_fit:
            raise HowdahError(f"The layer {layer.name} has too many inputs for 32-bit sums; prune it first.")
    layers = tuple(replace(layer, bias=True) if layer.kind in MIXING else layer for layer in net.layers)
    mean = tuple(round(each) for each in model.mean)
    return IntegerModel(
        replace(net, layers=layers),
        kernels,
        fractions,
        model.classes,
        model.preparation,
        mean,
        model.screening,
    )


def _witness(net: Architecture, layer: Layer) -> str:
    """Where a layer's rounding shows: the values that a ReLU or a max-pool drops do not matter."""
    readers, name = readers_of(net), layer.name
    while len(readers[name]) == 1 and readers[name][0].kind in SELECTING:
        name = readers[name][0].name
    return name


def _activation_fractions(net: Architecture, seen: dict[str, Activity]) -> dict[str, int]:
    """Each one's best, or shorter where a sum or a mean would span too many bits."""
    formats = formats_of(net, dict.fromkeys(seen, 0))
    fractions = {name: activity.best_fraction(formats[name].signed) for name, activity in seen.items()}
    makers, links = dict[str, str](), list[tuple[str, str]]()
    for layer in net.layers:
        makers[layer.name] = makers[layer.inputs[0]] if layer.kind in SELECTING else layer.name
        if layer.kind in COMBINING:
            links += permutations([makers[name] for name in (layer.name, *layer.inputs)], 2)
    while far := [
        (fine, coarse) for fine, coarse in links if fractions[fine] > fractions[coarse] + MOST_SPREAD
    ]:
        fine, coarse = far[0]
        fractions[fine] = fractions[coarse] + MOST_SPREAD
    return fractions


def _as_integers_see(
    model: Model, layer: Layer, tensors: Tensors, source: Activity
) -> tuple[Floats, Doubles, Doubles, Doubles]:
    """The layer's weight and bias, and the mean and mean square of what each weight meets."""
    means, squares = source.means, source.mean_squares
    if layer.kind == "norm":
        scale, offset = norm_as_line(layer, tensors)
        return scale, offset.astype(np.float64), means, squares
    weight = tensors[f"{layer.name}.weight"]
    bias = tensors[f"{layer.name}.bias"].astype(np.float64) if layer.bias else np.zeros(layer.width)
    if layer.inputs == (INPUT,):  # which is pixel − round(mean), not (pixel − mean) / deviation
        deviation, rest = np.maximum(model.deviation, LEAST_DEVIATION), model.mean - np.rint(model.mean)
        weight = (weight / deviation[:, None, None]).astype(np.float32)
        bias -= weight.sum(axis=(2, 3)) @ rest
        means, squares = means * deviation + rest, squares * deviation**2
    by_channel = (1, -1) + (1,) * (weight.ndim - 2)
    return weight, bias, means.reshape(by_channel), squares.reshape(by_channel)


def _kernels(
    weight: Floats, bias: Doubles, means: Doubles, squares: Doubles, source: int, output: int | None
) -> Kernels:
    """`source` and `output` are fraction lengths. A layer that keeps its sums has none for its output.

    The bias takes up the mean of the weights' error:  b' = b + Σ (w − q · 2^−f) · mean(x)
    """
    least, most = (-2 * MOST_FRACTION, 2 * MOST_FRACTION) if output is None else (output, output + MOST_SHIFT)
    # A channel that was silent in calibration still counts for something.
    importance = squares + squares.mean() / 100 + np.finfo(np.float32).tiny
    means, importance = (np.broadcast_to(each, weight.shape) for each in (means, importance))
    integers, fractions, bias = np.empty(weight.shape, np.int8), np.empty(len(weight), np.int64), bias.copy()
    for share in equal_ranges(len(weight), min(len(weight), 1 + weight.size // WEIGHTS_AT_ONCE)):
        part = slice(share.start, share.stop)
        rows = weight[part].reshape(len(share), -1)
        row_means, row_importance = (each[part].reshape(rows.shape) for each in (means, importance))
        room = np.finfo(np.float32).tiny + np.abs(rows).max(axis=1).astype(np.float64)
        # A bias that dwarfs its weights must still fit.
        ceiling = np.log2(MOST_BIAS / (np.abs(bias[part]) + np.finfo(np.float32).tiny)) // 1
        tries = np.log2(MOST_WEIGHT / room) // 1 + np.arange(FINER_TRIES)[:, None]
        tries = (np.minimum(tries + source, ceiling).clip(least, most) - source).astype(np.int32)
        errors = [(_rounded(rows, each)[1] ** 2 * row_importance).sum(axis=1) for each in tries]
        fractions[part] = best = tries[np.argmin(errors, axis=0), np.arange(len(rows))]
        rounded, error = _rounded(rows, best)
        integers[part] = rounded.reshape(integers[part].shape)
        bias[part] += (error * row_means).sum(axis=1)
    sums = np.rint(np.ldexp(bias, fractions + source)).clip(-MOST_BIAS, MOST_BIAS)
    return Kernels(integers, sums.astype(np.int32), fractions.astype(np.int8))


def _rounded(rows: Floats, fractions: np.ndarray) -> tuple[Floats, Floats]:
    """Each row's integers, and what they miss."""
    scale = np.ldexp(np.float32(1), fractions)[:, None]
    integers = np.rint(rows * scale).clip(-MOST_WEIGHT, MOST_WEIGHT)
    return integers, rows - integers / scale
