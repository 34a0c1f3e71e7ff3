"""A stage's weights, biases and shifts, in the order in which the array uses them."""

import numpy as np

from howdah.lib.accelerator.design import HEADER_WORDS, P_K, Design, ceiling
from howdah.lib.accelerator.maps import Words
from howdah.lib.accelerator.stages import Stage
from howdah.lib.arrays import Integers
from howdah.lib.integer.model import IntegerModel
from howdah.lib.nets.architecture import INPUT


def zero_point(model: IntegerModel, name: str) -> int:
    """What is added to a layer's integers to store them as unsigned bytes."""
    return -model.formats[name].least if name in model.formats else 0


def packed_weights(model: IntegerModel, stage: Stage, design: Design) -> Words:
    """For each group: its header, then a word for each step, tap and channel. A lane is a kernel."""
    weight, bias, shifts = _kernels(model, stage, design)
    steps, groups = stage.steps(design), ceiling(len(weight), design.p_num)
    channels = steps.slabs * steps.slices * design.p_ch
    whole = np.zeros((groups * design.p_num, channels, steps.kernel_rows, steps.chunks * P_K), np.int8)
    whole[tuple(map(slice, weight.shape))] = weight
    axes = whole.reshape(groups, design.p_num, -1, design.p_ch, steps.kernel_rows, steps.chunks, P_K)
    body = axes.transpose(0, 2, 4, 5, 6, 3, 1).reshape(groups, -1, design.p_num).view(np.uint8)
    header = np.zeros((len(whole), HEADER_WORDS), np.uint8)
    header[: len(weight), :4] = bias.astype("<i4")[:, None].view(np.uint8)
    header[: len(weight), 4] = shifts
    header_words = header.reshape(groups, design.p_num, -1).transpose(0, 2, 1)
    return np.concatenate([header_words, body], axis=1).reshape(-1, design.p_num)


def _kernels(model: IntegerModel, stage: Stage, design: Design) -> tuple[np.ndarray, Integers, Integers]:
    """The array multiplies stored bytes, so the bias takes their zero points away:  b' = b − Σ w · zero.

    That may wrap in 32 bits, as may the sum on its way, but the sum ends in range.
    """
    layer, count = stage.layers[0], stage.output[2]
    weight: np.ndarray = np.ones(count, np.int8)
    bias, shifts = np.zeros((2, count), np.int64)
    if layer.name in model.kernels:
        weight, bias = model.kernels[layer.name].weight, model.kernels[layer.name].bias.astype(np.int64)
        shifts = shifts if stage.keeps_sums else model.shifts(layer)
    if not stage.mixes_channels:
        weight = weight[:, None] * (
            np.arange(count)[:, None] % design.p_num == range(min(count, design.p_num))
        )
    weight = weight.reshape(count, -1, *(weight.shape[2:] or (1, 1)))
    zeros = model.mean if layer.inputs == (INPUT,) else zero_point(model, layer.inputs[0])
    bias -= (weight.sum(axis=(2, 3), dtype=np.int64) * zeros).sum(axis=1)
    if stage.is_folded:
        weight = weight.reshape(count, -1, 1, layer.kernel)
    return weight, bias, shifts
