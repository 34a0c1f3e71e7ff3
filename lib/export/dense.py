"""A dense net's layers as nodes."""

from howdah.lib.arrays import Floats
from howdah.lib.dense.net import DenseNet
from howdah.lib.export.tensor import Tensor

_OPERATORS = {"sigmoid": "Sigmoid", "relu": "Relu", "tanh": "Tanh"}


def dense_outputs(net: DenseNet, weights: Floats, values: Tensor) -> Tensor:
    """As `DenseNet.outputs`."""
    for number, (matrix, bias) in enumerate(net.layers(weights)):
        values = (values.apply(_OPERATORS[net.activation]) if number else values).apply("Gemm", matrix, bias)
    return values
