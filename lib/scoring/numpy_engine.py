"""Runs a float model of images in plain NumPy: a few images are done before PyTorch would have loaded."""

from functools import reduce
from itertools import product
from math import ceil

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import ThreadpoolController

from howdah.lib.arrays import Floats, equal_ranges, softmax
from howdah.lib.features.rewriting import norm_as_line
from howdah.lib.images.decoding import Pixels
from howdah.lib.images.scaling import standardise
from howdah.lib.nets.architecture import BASIC_KINDS, INPUT, Architecture, Layer
from howdah.lib.nets.model import Model
from howdah.lib.nets.weights import Layout
from howdah.lib.scoring.verdicts import require_finite
from howdah.lib.threads import mapped

BLOCK_VALUES = 1 << 19  # of the patches in one product: 2 MB, which stays in the cache


def can_run(net: Architecture) -> bool:
    return all(layer.kind in BASIC_KINDS for layer in net.layers)


class NumpyEngine:
    """Images go singly and threads share out fixed blocks, so neither batches nor threads change a bit."""

    def __init__(self, model: Model, threads: int = 1) -> None:
        self._model, self._threads = model, threads
        self._tensors = Layout(model.architecture).views(model.weights)
        self._pools = ThreadpoolController()

    def probabilities(self, pixels: Pixels) -> Floats:
        with self._pools.limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
            images = standardise(pixels, self._model.mean, self._model.deviation)
            scores = np.concatenate([self._scores(image[None]) for image in images])
        require_finite(scores)
        return softmax(scores)

    def _scores(self, images: Floats) -> Floats:
        layers, maps = self._model.architecture.layers, {INPUT: images}
        last_readers = {name: layer for layer in layers for name in layer.inputs}
        for layer in layers:
            maps[layer.name] = self._run(layer, *(maps[name] for name in layer.inputs))
            maps = {name: each for name, each in maps.items() if last_readers.get(name) is not layer}
        return maps[layers[-1].name]

    def _run(self, layer: Layer, x: Floats, *other: Floats) -> Floats:
        match layer.kind:
            case "conv" | "dense":
                weight = self._tensors[f"{layer.name}.weight"]
                y = _convolve(x, weight, layer, self._threads) if layer.kind == "conv" else x @ weight.T
                return np.add(y, self._tensors[f"{layer.name}.bias"], out=y) if layer.bias else y
            case "norm":
                scale, offset = norm_as_line(layer, self._tensors)
                return x * scale + offset
            case "relu":
                return np.maximum(x, 0)
            case "add":
                return x + other[0]
            case "max_pool":
                windows, places = _windows(x, layer, -np.inf), product(range(layer.kernel), repeat=2)
                return reduce(np.maximum, (windows[..., row, column, :] for row, column in places))
            case "global_max_pool":
                return x.max(axis=(1, 2))
            case "global_mean_pool":
                return x.mean(axis=(1, 2), dtype=np.float64).astype(np.float32)
        raise NotImplementedError(layer.kind)


def _convolve(x: Floats, weight: Floats, layer: Layer, threads: int) -> Floats:
    """Y[pixel, out] = Σ over (i, j, in) of patches[pixel, (i, j, in)] · W[(i, j, in), out]"""
    windows = _windows(x, layer, 0)
    count, height, width = windows.shape[:3]
    kernels = weight.transpose(2, 3, 1, 0).reshape(-1, layer.width)  # as they lie in memory
    y = np.empty((count * height, width, layer.width), np.float32)

    def multiply(rows: range) -> None:
        patches = windows[np.divmod(rows, height)].reshape(-1, len(kernels))
        with np.errstate(all="ignore"):  # each thread has its own
            np.matmul(patches, kernels, out=y[rows.start : rows.stop].reshape(-1, layer.width))

    blocks = equal_ranges(len(y), min(len(y), ceil(windows.size / BLOCK_VALUES)))
    list(mapped(multiply, blocks, min(threads, len(blocks))))
    return y.reshape(count, height, width, -1)


def _windows(x: Floats, layer: Layer, filling: float) -> Floats:
    """What lies under the window at each output, as a view: (n, height, width, kernel, kernel, channels)."""
    if margin := layer.padding:
        x = np.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)), constant_values=filling)
    windows = sliding_window_view(x, (layer.kernel, layer.kernel), axis=(1, 2))
    return np.moveaxis(windows[:, :: layer.stride, :: layer.stride], 3, -1)
