"""What the plans of every kind of gradient training share: steps, rounds, and how they are weighed."""

from dataclasses import dataclass
from math import ceil, log, sqrt

LABEL_SMOOTHING = 0.2  # for images
WARM_UP = 0.02  # of the steps
LEAST_ROUNDS = 40  # fewer cost accuracy
MOST_OUTER_MOMENTUM = 0.7


@dataclass(frozen=True, kw_only=True)
class Schedule:
    epochs: float
    batch: int
    rate: float
    steps_per_round: int
    outer_momentum: float
    law: str
    tolerance: float
    workers: int
    seed: int
    steps: int  # of each worker

    @property
    def rounds(self) -> int:
        return ceil(self.steps / self.steps_per_round)

    def steps_of(self, round_: int) -> range:
        return range(self.steps)[round_ * self.steps_per_round :][: self.steps_per_round]


def rate_at(step: int, steps: int, peak: float) -> float:
    """A short warm-up, then a straight line to zero."""
    return peak * min((step + 1) / (WARM_UP * steps + 1), 1 - step / steps)


def default_outer_momentum(workers: int) -> float:
    """Makes up for the mean of noisy updates being √workers shorter than each."""
    return round(min(1 - 1 / sqrt(workers), MOST_OUTER_MOMENTUM), 2)


def default_tolerance(classes: int) -> float:
    """The loss of a blind guess: only a label that the net firmly contradicts lies so far out."""
    return round(log(max(classes, 10)), 4)
