"""Back-propagation through a dense net, for one individual (size,) or several at once (..., size)."""

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.dense.losses import losses_and_slopes
from howdah.lib.dense.net import DenseNet


class Backpropagation:
    """Bound to `weights`, which the caller changes in place between steps.

    δ_last = ∂J/∂outputs      δ_k = (δ_{k+1} W_{k+1}ᵀ) ⊙ activation'(h_k)
    ∇W_k = h_{k-1}ᵀ δ_k       ∇b_k = Σ_rows δ_k
    """

    def __init__(self, net: DenseNet, weights: Floats) -> None:
        self._net, self._gradient = net, np.empty(weights.shape, weights.dtype)
        self._layers, self._gradients = net.layers(weights), net.layers(self._gradient)
        self._values: list[Floats] = []

    def gradient(self, inputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Each row's loss (..., rows), and the gradient of their mean (..., size)."""
        losses, slopes = losses_and_slopes(self.forward(inputs), targets)
        slopes /= len(targets)
        return losses, self.backward(slopes)

    def forward(self, inputs: Floats) -> Floats:
        """As `DenseNet.outputs`, keeping what `backward` needs."""
        self._values, values = [], inputs
        for number, (matrix, bias) in enumerate(self._layers):
            self._values.append(self._net.activate(values) if number else values)
            values = values @ matrix
            values += bias[..., None, :]
        return values

    def backward(self, slopes: Floats) -> Floats:
        """From ∂J/∂outputs (..., rows, out) to ∇J, in an array that the next call overwrites."""
        ones = np.ones(slopes.shape[-2], slopes.dtype)
        for number in reversed(range(len(self._layers))):
            values, (of_matrix, of_bias) = self._values[number], self._gradients[number]
            np.matmul(values.swapaxes(-1, -2), slopes, out=of_matrix)
            np.matmul(ones, slopes, out=of_bias)  # several times as fast as `sum`
            if number:
                transposed = self._layers[number][0].swapaxes(-1, -2)
                # With an inner length of one, matmul does without BLAS.
                slopes = slopes * transposed if slopes.shape[-1] == 1 else slopes @ transposed
                slopes *= _derivative(self._net.activation, values)
        return self._gradient


def _derivative(activation: str, values: Floats) -> np.ndarray:
    """In terms of the activation's own result."""
    if activation == "relu":
        return values > 0
    return 1 - values * values if activation == "tanh" else values * (1 - values)
