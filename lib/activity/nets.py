"""The nets for windows. Each is a chain of layers over frames of time, under a mean and a dense head."""

from collections.abc import Sequence

import numpy as np

from howdah.lib.activity.motion import motion_channels
from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.activity.spectrogram import spectrograms
from howdah.lib.arrays import Floats
from howdah.lib.nets.architecture import Architecture, Shape
from howdah.lib.nets.catalogue import Builder

WIDTHS = {"motion": (32, 64, 64, 96), "stack": (256, 256)}  # by net
KERNEL = 5
LEVEL, SPREAD = -2.5, 1.5  # of log amplitudes, roughly, over rest and motion


def net_inputs(net: str, samples: Floats) -> Floats:
    """From windows (n, length, 3) to (n, 1, frames, channels)."""
    return motion_channels(samples)[:, None] if net == "motion" else stack_inputs(spectrograms(samples))


def stack_inputs(spectra: Floats) -> Floats:
    return (spectra.reshape(len(spectra), 1, 1, -1) - np.float32(LEVEL)) / np.float32(SPREAD)


def input_shape(net: str, preparation: WindowPreparation) -> Shape:
    return net_inputs(net, np.ones((1, preparation.length, 3), np.float32)).shape[1:]


def build_net(net: str, preparation: WindowPreparation, widths: Sequence[int], classes: int) -> Architecture:
    """Without `classes` it has no head: that is what pre-training makes."""
    chain = Builder(input_shape(net, preparation))
    for number, width in enumerate(widths, 1):
        # Training crops a window, and its frames must still fit.
        if chain.shape[1] >= 3 * KERNEL:
            chain.add(f"layer{number}.frames", "frames", kernel=KERNEL, stride=min(number, 2))
        add_layer(chain, number, width)
    if classes:
        add_head(chain, classes)
    return chain.finish()


def add_layer(chain: Builder, number: int, width: int) -> None:
    chain.conv(f"layer{number}.conv", width, 1)
    chain.add(f"layer{number}.norm", "norm")
    chain.add(f"layer{number}.relu", "relu")


def add_head(chain: Builder, outputs: int) -> None:
    chain.add("pool", "global_mean_pool")
    chain.add("head", "dense", width=outputs, bias=True)


def widths_of(architecture: Architecture) -> tuple[int, ...]:
    return tuple(layer.width for layer in architecture.layers if layer.kind == "conv")
