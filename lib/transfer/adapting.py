"""A trained net's convolutions, under a new head and for other images."""

from dataclasses import replace

import numpy as np

from howdah.lib.errors import HowdahError
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.images.scaling import LEAST_DEVIATION
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.catalogue import Builder
from howdah.lib.nets.fusion import readers_of
from howdah.lib.nets.model import Model
from howdah.lib.nets.model_file import Tensors
from howdah.lib.nets.weights import Layout

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # as Pillow makes grey


def with_new_head(start: Model, classes: tuple[str, ...], images: ImagePreparation) -> Model:
    """The head is a global pool and one dense layer of zeros. Pixels are scaled as `start` learnt them."""
    net = _small_headed(start.architecture, images, len(classes))
    tensors = Layout(start.architecture).views(start.weights)
    tensors |= {spec.name: np.zeros(spec.shape, np.float32) for spec in net.tensors[-2:]}
    mean, deviation = start.mean, start.deviation
    if images.channels != start.preparation.channels:
        mean, deviation = ((float(np.mean(each)),) * images.channels for each in (mean, deviation))
        tensors |= _first_layer_for(images.channels, start, tensors)
    return Model(net, Layout(net).flattened(tensors), classes, images, mean, deviation)


def _small_headed(old: Architecture, images: ImagePreparation, classes: int) -> Architecture:
    *body, pool, head = old.layers
    net = Builder(images.shape)
    net.layers = [layer for layer in body if not layer.name.startswith("pre_logits.")]  # VGG's 120 M weights
    net.layers.append(replace(pool, inputs=(net.layers[-1].name,)))
    net.add(head.name, "dense", pool.name, width=classes, bias=True)
    if min(min(shape) for shape in net.finish().shapes.values()) < 1:
        raise HowdahError(f"{images} images are too small for this net; pack them with a larger --size.")
    return net.finish()


def _first_layer_for(channels: int, start: Model, tensors: Tensors) -> Tensors:
    """It answers to a picture as it did in the other form, except that its padding's colour moves a little.

    With m and d the new mean and deviation, an old channel is x_c = (d·x + m − m_c) / d_c.
    """
    first = start.architecture.layers[0]
    weight = tensors[f"{first.name}.weight"]
    if channels == 3:
        return {f"{first.name}.weight": weight * LUMA[:, None, None]}
    mean, deviation = np.array(start.mean), np.maximum(start.deviation, LEAST_DEVIATION)
    weight = (weight / deviation[:, None, None]).astype(np.float32)
    changed = {f"{first.name}.weight": weight.sum(axis=1, keepdims=True) * deviation.mean()}
    offset = weight.sum(axis=(2, 3)) @ (mean.mean() - mean)
    if first.bias:
        return changed | {f"{first.name}.bias": tensors[f"{first.name}.bias"] + offset}
    readers, layer = readers_of(start.architecture), first
    while layer.kind != "norm":  # a pool may come between
        layer = readers[layer.name][0]
    return changed | {f"{layer.name}.running_mean": tensors[f"{layer.name}.running_mean"] - offset}
