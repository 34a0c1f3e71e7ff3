"""All of a net's tensors as one flat float32 vector, which is what rounds exchange."""

from collections.abc import Iterator, Mapping
from math import prod, sqrt

import numpy as np
import xxhash

from howdah.lib.arrays import Floats
from howdah.lib.nets.architecture import Architecture, TensorSpec


class Layout:
    """Convolution kernels come first, then the other learnt tensors, then the norms' statistics.

    A kernel lies in memory as (height, width, in, out), which the tuned convolution reads fastest.
    """

    def __init__(self, architecture: Architecture) -> None:
        self.specs = sorted(architecture.tensors, key=lambda spec: (spec.is_statistic, len(spec.shape) != 4))
        self.size = sum(prod(spec.shape) for spec in self.specs)
        self.kernels = sum(prod(spec.shape) for spec in self.specs if len(spec.shape) == 4)
        self.learnt = sum(prod(spec.shape) for spec in self.specs if not spec.is_statistic)

    def spans(self) -> Iterator[tuple[TensorSpec, slice]]:
        start = 0
        for spec in self.specs:
            yield spec, slice(start, start := start + prod(spec.shape))

    def views(self, flat: Floats) -> dict[str, Floats]:
        """The tensors by name, shaped as PyTorch has them and sharing `flat`'s memory."""
        return {spec.name: _view(flat[span], spec) for spec, span in self.spans()}

    def flattened(self, tensors: Mapping[str, Floats]) -> Floats:
        """The reverse of `views`, as a new array. Tensors that the net lacks are ignored."""
        flat = np.empty(self.size, np.float32)
        for name, view in self.views(flat).items():
            view[...] = tensors[name]
        return flat

    def initial(self, seed: int) -> Floats:
        """He initialisation, with a small head so that training starts from even odds."""
        random = np.random.default_rng(seed)
        flat = np.zeros(self.size, np.float32)
        for spec, span in self.spans():
            if len(spec.shape) > 1:
                deviation = sqrt(2 / prod(spec.shape[1:])) if spec.layer.kind == "conv" else 0.01
                flat[span] = deviation * random.standard_normal(prod(spec.shape), np.float32)
            elif spec.role in ("weight", "running_var"):
                flat[span] = 1
        return flat


def _view(values: Floats, spec: TensorSpec) -> Floats:
    if len(spec.shape) < 4:
        return values.reshape(spec.shape)
    out, channels, height, width = spec.shape
    return values.reshape(height, width, channels, out).transpose(3, 2, 0, 1)


def digest(flat: Floats) -> str:
    return xxhash.xxh3_128_hexdigest(flat.data)
