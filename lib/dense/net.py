"""A feed-forward net whose weights are one flat float32 vector: an individual, or a row of a population."""

from dataclasses import dataclass
from itertools import pairwise
from math import sqrt
from typing import Any, Self

import numpy as np

from howdah.lib.arrays import Floats

ACTIVATIONS = ("sigmoid", "relu", "tanh")


@dataclass(frozen=True)
class DenseNet:
    """h_0 = inputs, h_k = activation(h_{k-1} W_k + b_k), and the last layer is linear.

    The flat weights hold W_1 (in, out) row by row, then b_1, then W_2, and so on.
    """

    widths: tuple[int, ...]  # inputs, hidden..., outputs: one for regression, otherwise one for each class
    activation: str

    @property
    def size(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.widths))

    @property
    def forward_flops(self) -> int:
        """For one row."""
        return sum(2 * inputs * outputs for inputs, outputs in pairwise(self.widths))

    def layers(self, weights: Floats) -> list[tuple[Floats, Floats]]:
        """Each layer's W (..., in, out) and b (..., out), as views of `weights` (..., size)."""
        views, start = [], 0
        for inputs, outputs in pairwise(self.widths):
            middle = start + inputs * outputs
            matrix = weights[..., start:middle].reshape(*weights.shape[:-1], inputs, outputs)
            start = middle + outputs
            views.append((matrix, weights[..., middle:start]))
        return views

    def initial(self, random: np.random.Generator, count: int | None = None) -> Floats:
        """(size,), or (count, size). W ~ N(0, gain / fan-in), with a gain of 2 before a ReLU; b = 0."""
        weights = random.standard_normal(self.size if count is None else (count, self.size), np.float32)
        layers = self.layers(weights)
        for number, (matrix, bias) in enumerate(layers, 1):
            gain = 2 if self.activation == "relu" and number < len(layers) else 1
            matrix *= sqrt(gain / matrix.shape[-2])
            bias[...] = 0
        return weights

    def outputs(self, weights: Floats, inputs: Floats) -> Floats:
        """(..., size) and (rows, in) give (..., rows, out)."""
        values = inputs
        for number, (matrix, bias) in enumerate(self.layers(weights)):
            values = (self.activate(values) if number else values) @ matrix
            values += bias[..., None, :]
        return values

    def activate(self, values: Floats) -> Floats:
        """In place."""
        if self.activation == "relu":
            return np.maximum(values, 0, out=values)
        if self.activation == "tanh":
            return np.tanh(values, out=values)
        values *= 0.5  # sigmoid(x) = (1 + tanh(x / 2)) / 2, which cannot overflow
        np.tanh(values, out=values)
        values += 1
        values *= 0.5
        return values

    def to_json(self) -> dict[str, Any]:
        return {"widths": [int(width) for width in self.widths], "activation": self.activation}

    @classmethod
    def from_json(cls, described: dict[str, Any]) -> Self:
        return cls(tuple(described["widths"]), described["activation"])
