"""The activations besides ReLU, in PyTorch and as formulas in ONNX's operators. It imports neither."""

from collections.abc import Callable
from math import pi, sqrt
from typing import Any, NamedTuple

Operator = Callable[..., Any]  # takes an ONNX operator's name, then tensors or numbers


class Activation(NamedTuple):
    in_torch: Callable[[Any, Any, float], Any]  # of torch.nn.functional, x, and the layer's amount
    formula: Callable[[Operator, Any, float], Any]


def _gated(op: Operator, x: Any, gate: Any) -> Any:
    """x (1 + gate) / 2"""
    return op("Mul", op("Mul", x, 0.5), op("Add", gate, 1))


def _gelu_tanh(op: Operator, x: Any, _: float) -> Any:
    cubic = op("Mul", x, op("Add", op("Mul", op("Mul", x, x), 0.044715), 1))
    return _gated(op, x, op("Tanh", op("Mul", cubic, sqrt(2 / pi))))


def _two_sided(op: Operator, x: Any, below: Any, amount: float) -> Any:
    return op("Add", op("Max", x, 0), op("Mul", below, amount))


ACTIVATIONS = {
    "tanh": Activation(lambda f, x, _: x.tanh(), lambda op, x, _: op("Tanh", x)),
    "sigmoid": Activation(lambda f, x, _: x.sigmoid(), lambda op, x, _: op("Sigmoid", x)),
    "silu": Activation(lambda f, x, _: f.silu(x), lambda op, x, _: op("Mul", x, op("Sigmoid", x))),
    "gelu": Activation(
        lambda f, x, _: f.gelu(x), lambda op, x, _: _gated(op, x, op("Erf", op("Mul", x, sqrt(0.5))))
    ),
    "gelu_tanh": Activation(lambda f, x, _: f.gelu(x, approximate="tanh"), _gelu_tanh),
    "relu6": Activation(lambda f, x, _: f.relu6(x), lambda op, x, _: op("Clip", x, 0, 6)),
    "hardswish": Activation(
        lambda f, x, _: f.hardswish(x),
        lambda op, x, _: _gated(op, x, op("Clip", op("Mul", x, 1 / 3), -1, 1)),
    ),
    "leaky_relu": Activation(
        lambda f, x, slope: f.leaky_relu(x, slope),
        lambda op, x, slope: _two_sided(op, x, op("Min", x, 0), slope),
    ),
    "elu": Activation(
        lambda f, x, alpha: f.elu(x, alpha),
        lambda op, x, alpha: _two_sided(op, x, op("Add", op("Exp", op("Min", x, 0)), -1), alpha),
    ),
}
