"""Activations and losses, as code for kernels. They use only operations that IEEE 754 defines exactly."""

from collections.abc import Callable, Sequence
from math import factorial, log

from howdah.lib.convolution.tracing import Index, Variable, span
from howdah.lib.convolution.vectors import ZERO, Pointer, Vector, binary_exponent, power_of_two

ONE = Vector.of(1)

# A minimax fit: tanh(x) = x·P(x²)/Q(x²) to within 1e-6, with x clamped to ±7. Highest powers first.
_P = 0.027607902587143796, 15.995625994261069, 864.2172275476216, 7024.88112029424
_Q = 1.0, 148.0301042134069, 3205.7500514468743, 7024.911418418372
_CLAMP = 7


def tanh(x: Vector) -> Vector:
    return _scaled_tanh(x, 1, 0)


def sigmoid(x: Vector) -> Vector:
    return _scaled_tanh(x, 0.5, 0.5)


ACTIVATIONS: dict[str, Callable[[Vector], Vector]] = {"sigmoid": sigmoid, "tanh": tanh, "relu": Vector.relu}


def _scaled_tanh(x: Vector, scale: float, shift: float) -> Vector:
    """shift + scale·tanh(scale·x). The scale goes into the coefficients, where it costs nothing."""
    x = x.at_most(Vector.of(_CLAMP / scale)).at_least(Vector.of(-_CLAMP / scale))
    square = x * x
    above = _polynomial([c * scale ** (2 - 2 * i) for i, c in enumerate(_P)], square)
    below = _polynomial([c * scale ** (-2 * i) for i, c in enumerate(_Q)], square)
    return Vector.of(shift).plus_product(x, above / below)


def squared_error(outputs: Pointer, _count: Index, _stride: int, target: Vector) -> Vector:
    error = outputs[0] - target
    return error * error


def cross_entropy(outputs: Pointer, count: Index, stride: int, target: Vector) -> Vector:
    """log Σ exp(z - max z) + max z - z[target]. NaN if any z is not finite, or no z is the target's."""
    largest, chosen, number = Variable(outputs[0]), Variable(Vector.of(float("nan"))), Variable(ZERO)
    for place in span(count * stride, stride):
        z = outputs[place]
        largest.set(z.at_least(largest.get()))
        chosen.set(z.where(number.get().equals(target), chosen.get()))
        number.set(number.get() + ONE)
    total, faults = Variable(ZERO), Variable(ZERO)
    for place in span(count * stride, stride):
        total.set(total.get() + _exp(outputs[place] - largest.get()))
        faults.set(faults.get().plus_product(outputs[place], ZERO))
    return largest.get() - chosen.get() + _log(total.get()) + faults.get()


def _exp(x: Vector) -> Vector:
    """For x <= 0."""
    power = (x * Vector.of(1 / log(2))).at_least(Vector.of(-60))
    whole = power.rounded()
    series = [log(2) ** n / factorial(n) for n in range(6, -1, -1)]
    return _polynomial(series, power - whole) * power_of_two(whole)


def _log(x: Vector) -> Vector:
    """For x >= 1. log(2ᵉ·m) = e·log 2 + 2·atanh((m - 1) / (m + 1)), with m within √2 of 1."""
    exponent = binary_exponent(x * Vector.of(2**0.5))
    mantissa = x * power_of_two(ZERO - exponent)
    ratio = (mantissa - ONE) / (mantissa + ONE)
    rest = ratio * _polynomial([2 / 7, 2 / 5, 2 / 3, 2], ratio * ratio)
    return rest.plus_product(exponent, Vector.of(log(2)))


def _polynomial(coefficients: Sequence[float], x: Vector) -> Vector:
    value = Vector.of(coefficients[0])
    for coefficient in coefficients[1:]:
        value = Vector.of(coefficient).plus_product(value, x)
    return value
