"""Optimisers whose whole state is one flat vector, so that it can be checkpointed and handed on."""

from collections.abc import Sequence
from math import sqrt

import torch
from torch import Tensor

from howdah.lib.nets.architecture import TensorSpec
from howdah.lib.nets.weights import Layout
from howdah.lib.training.radius import kernel_radius


class Sgd:
    """As `torch.optim.SGD`. It is linear in the gradient, so the workers' mean step is the joined batch's."""

    MOMENTUM, DECAY = 0.9, 5e-4

    def __init__(self, layout: Layout, precision: str) -> None:
        self.spans = [(spec, span) for spec, span in layout.spans() if not spec.is_statistic]
        self.state_size = layout.learnt

    def step(self, weights: Tensor, gradients: Sequence[Tensor], state: Tensor, rate: float) -> None:
        for (_, span), gradient in zip(self.spans, gradients, strict=True):
            velocity = state[span].mul_(self.MOMENTUM).add_(gradient).add_(weights[span], alpha=self.DECAY)
            weights[span].sub_(velocity, alpha=rate)


class Muon:
    """Orthogonalised momentum for the kernels (Jordan and others, 2024), and Adam for the rest.

    A kernel is held at the norm that it was initialised with, and the rate is the fraction of that
    norm by which it moves. So one rate suits every layer, net and data set.
    """

    MOMENTUM = 0.6
    ADAM_BETAS = 0.8, 0.95

    def __init__(self, layout: Layout, precision: str) -> None:
        spans = [(spec, span) for spec, span in layout.spans() if not spec.is_statistic]
        self.kernels = [(spec, span) for spec, span in spans if len(spec.shape) == 4]
        self.rest = slice(layout.kernels, layout.learnt)
        self.rest_rates = torch.cat(
            [
                torch.full((span.stop - span.start,), _adam_rate(spec))
                for spec, span in spans[len(self.kernels) :]
            ]
        )
        self.dtype = getattr(torch, precision)
        # Momentum for all, then Adam's squares and its count of steps.
        self.state_size = layout.learnt + len(self.rest_rates) + 1

    def step(self, weights: Tensor, gradients: Sequence[Tensor], state: Tensor, rate: float) -> None:
        for (spec, span), gradient in zip(self.kernels, gradients, strict=False):
            self._turn_kernel(weights[span], gradient, state[span], spec.shape[0], rate)
        self._adam(weights[self.rest], torch.cat(list(gradients[len(self.kernels) :])), state, rate)

    def _turn_kernel(
        self, kernel: Tensor, gradient: Tensor, velocity: Tensor, width: int, rate: float
    ) -> None:
        torch.add(gradient, velocity, alpha=self.MOMENTUM, out=velocity)
        ahead = gradient.add(velocity, alpha=self.MOMENTUM).view(-1, width)
        direction = orthogonalise(ahead.div_(_norm(ahead)).to(self.dtype)).float().view(-1)
        radius = kernel_radius(width)
        kernel.mul_(radius / _norm(kernel)).addcmul_(direction, radius / _norm(direction), value=-rate)

    def _adam(self, weights: Tensor, gradient: Tensor, state: Tensor, rate: float) -> None:
        first, second = self.ADAM_BETAS
        count = float(state[-1].add_(1))
        mean = state[self.rest].lerp_(gradient, 1 - first)
        square = state[self.rest.stop : -1].lerp_(gradient.square(), 1 - second)
        spread = (square / (1 - second**count)).sqrt_().add_(1e-8)
        weights.addcdiv_(mean * self.rest_rates, spread, value=-rate / (1 - first**count))


class RelativeAdam:
    """Adam whose rate is a fraction of each tensor's root mean square, for weights that are trained already.

    Published nets differ tenfold in the size of their weights, and so do their layers. The mean gradient
    is not corrected for starting at zero, which makes the first steps short.
    """

    BETAS = 0.9, 0.99
    LEAST_SIZE = 1e-3  # so that zeros can move

    def __init__(self, layout: Layout, precision: str) -> None:
        self.spans = [span for spec, span in layout.spans() if not spec.is_statistic]
        self.state_size = 2 * layout.learnt + 1  # means, squares, and the count of steps

    def step(self, weights: Tensor, gradients: Sequence[Tensor], state: Tensor, rate: float) -> None:
        first, second = self.BETAS
        correction = sqrt(1 - second ** float(state[-1].add_(1)))
        means, squares = state[:-1].chunk(2)
        for span, gradient in zip(self.spans, gradients, strict=True):
            size = max(float(_norm(weights[span])) / sqrt(len(gradient)), self.LEAST_SIZE)
            mean = means[span].lerp_(gradient, 1 - first)
            square = squares[span].mul_(second).addcmul_(gradient, gradient, value=1 - second)
            weights[span].addcdiv_(mean, square.sqrt().add_(1e-9), value=-rate * size * correction)


def orthogonalise(matrix: Tensor, iterations: int = 3) -> Tensor:
    """Push the singular values of a matrix of norm 1 towards 1, by Muon's quintic Newton-Schulz step.

    X <- X P, where P = a + b G + c G², with G = XᵀX taken on the shorter side.

    The next G is P G P. So a long X is read only twice: for the first G, and to apply the product of the Ps.
    """
    tall = matrix.shape[0] >= matrix.shape[1]
    is_long, gram, pending = max(matrix.shape) >= 2 * min(matrix.shape), None, None
    for left in reversed(range(iterations)):
        if gram is None:
            gram = matrix.T @ matrix if tall else matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        polynomial.diagonal().add_(3.4445)
        pending = polynomial if pending is None else pending @ polynomial
        if left and is_long:
            gram = polynomial @ gram @ polynomial
        else:
            matrix, gram, pending = matrix @ pending if tall else pending @ matrix, None, None
    return matrix


def _norm(values: Tensor) -> Tensor:
    """Left as a tensor, since reading it would make a GPU wait."""
    return values.view(-1).square().sum().sqrt_().add_(1e-20)


def _adam_rate(spec: TensorSpec) -> float:
    """As a multiple of the kernels' rate."""
    if spec.layer.kind == "norm":
        return 0.2 if spec.role == "bias" else 0.0
    return 0.028


OPTIMIZERS: dict[str, type[Muon | Sgd | RelativeAdam]] = {"muon": Muon, "sgd": Sgd, "adam": RelativeAdam}
