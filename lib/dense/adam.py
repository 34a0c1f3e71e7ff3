"""Adam with decoupled weight decay, on flat state that can be checkpointed and handed on."""

from math import sqrt

import numpy as np

from howdah.lib.arrays import Floats

BETAS = 0.9, 0.999
EPSILON = 1e-8


def adam_step(
    weights: Floats, gradient: Floats, moments: Floats, count: int, rate: float, decay: float = 0.0
) -> None:
    """One step in place, as `torch.optim.AdamW` takes it.

        m <- β₁ m + (1 - β₁) g        v <- β₂ v + (1 - β₂) g²
        w <- (1 - rate · decay) w - rate · m̂ / (√v̂ + ε),  where m̂ = m / (1 - β₁^count), and v̂ likewise

    `weights` and `gradient` are (..., size). `moments` is (2, ..., size), and zero before the step whose
    `count` is 1.
    """
    mean, square = moments
    work = gradient - mean
    work *= 1 - BETAS[0]
    mean += work
    np.square(gradient, out=work)
    work -= square
    work *= 1 - BETAS[1]
    square += work
    correction = sqrt(1 - BETAS[1] ** count)
    np.sqrt(square, out=work)
    work += EPSILON * correction
    np.divide(mean, work, out=work)
    work *= rate * correction / (1 - BETAS[0] ** count)
    if decay:
        weights *= 1 - rate * decay
    weights -= work
