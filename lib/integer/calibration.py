"""What a float net's activations are like on some images, in memory that does not grow with them."""

from collections.abc import Iterable, Iterator
from math import prod

import numpy as np
from numpy.typing import NDArray

from howdah.lib.arrays import Floats
from howdah.lib.errors import HowdahError
from howdah.lib.export.graph import Graph
from howdah.lib.export.images import PIXELS, float_layers, standardised
from howdah.lib.features.rewriting import Tensors
from howdah.lib.images.decoding import Pixels
from howdah.lib.integer.engine import open_session
from howdah.lib.integer.formats import MOST_FRACTION, Format
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.model import Model

# A value's bin is the top bits of its float32, so that one pass serves whatever the range turns out to be.
BIN_BITS = 14
Doubles = NDArray[np.float64]


class Activity:
    """Of one tensor."""

    def __init__(self, channels: int) -> None:
        self._counts = np.zeros(1 << BIN_BITS, np.int64)
        self._sums, self._squares, self._places = np.zeros(channels), np.zeros(channels), 0

    def add(self, values: Floats) -> None:
        """`values` is (channels, places)."""
        self._counts += np.bincount(values.view(np.uint32).ravel() >> 32 - BIN_BITS, minlength=1 << BIN_BITS)
        self._sums += values.sum(axis=1)
        self._squares += np.einsum("cp,cp->c", values, values)
        self._places += values.shape[1]

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self._squares).all())

    @property
    def means(self) -> Doubles:
        return self._sums / self._places

    @property
    def mean_squares(self) -> Doubles:
        return self._squares / self._places

    def best_fraction(self, signed: bool) -> int:
        """The one with the least squared error, from rounding and from saturation together."""
        bins = np.flatnonzero(self._counts).astype(np.uint32)
        values = ((2 * bins + 1) << 31 - BIN_BITS).view(np.float32).astype(np.float64)
        values, form = values if signed else values.clip(0), Format(0, signed)
        fractions = np.arange(-MOST_FRACTION, MOST_FRACTION + 1)
        steps = 0.5 ** fractions[:, None]
        lost = values - values.clip(form.least * steps, form.most * steps)
        errors = (lost**2 + np.minimum(values**2, steps**2 / 12)) @ self._counts[bins]
        # A tensor that is always zero here may not be so elsewhere.
        return int(fractions[errors.argmin()]) if errors.min() < errors.max() else 0


def observe(
    model: Model, net: Architecture, tensors: Tensors, names: list[str], batches: Iterable[Pixels]
) -> dict[str, Activity]:
    """The outputs of those layers of `net`, a rewriting of the model's. How images are batched is moot."""
    graph = Graph("calibration")
    pixels = graph.input(PIXELS, np.uint8, (1, *net.input_shape))
    outputs = float_layers(graph, net, tensors, standardised(graph, model, pixels))
    for number, name in enumerate(names):
        shape = net.shapes[name][-1], prod(net.shapes[name][:-1])
        graph.output(str(number), graph.reshape(outputs[name], shape), np.float32, shape)
    session, seen = open_session(graph.model()), {name: Activity(net.shapes[name][-1]) for name in names}
    for image in _images(batches, net):
        for activity, values in zip(seen.values(), session.run(None, {PIXELS: image[None]}), strict=True):
            with np.errstate(over="ignore", invalid="ignore"):
                activity.add(values)
    if not all(activity.is_finite for activity in seen.values()):
        raise HowdahError("The model's activations are not finite, so its training diverged; train it again.")
    return seen


def _images(batches: Iterable[Pixels], net: Architecture) -> Iterator[Pixels]:
    count = 0
    for batch in batches:
        if batch.dtype != np.uint8 or batch.shape[1:] != net.input_shape:
            raise HowdahError(
                f"Calibration needs batches of uint8 images of shape {net.input_shape}, "
                f"not {batch.dtype} of shape {batch.shape[1:]}."
            )
        count += len(batch)
        yield from batch
    if not count:
        raise HowdahError("There are no images to calibrate the int8 model on; give at least one.")
