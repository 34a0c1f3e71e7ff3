"""How many times each class's images are repeated, to make up for being rare."""

from collections.abc import Sequence

import numpy as np

from howdah.lib.arrays import Integers

NEAR_ENOUGH = 1.5  # the largest class over the smallest
MOST_COPIES = 10  # more views of one image teach only that image
MOST_GROWTH = 2  # of the whole training split


def top_up_factors(counts: Sequence[int]) -> list[float] | None:
    """By class, and at least 1. None if topping up is not worth a job."""
    present = np.array([count for count in counts if count])
    if present.max() <= NEAR_ENOUGH * present.min():
        return None
    low, high = int(present.min()), int(present.max())
    while low < high:  # the highest level that fits
        level = (low + high + 1) // 2
        fits = np.clip(level, present, MOST_COPIES * present).sum() <= MOST_GROWTH * present.sum()
        low, high = (level, high) if fits else (low, level - 1)
    return [min(max(low / count, 1), MOST_COPIES) if count else 1 for count in counts]


def copies_of(labels: Integers, factors: Sequence[float], random: np.random.Generator) -> Integers:
    """For each row, its class's factor rounded up or down, so that the class's total is right within one."""
    copies = np.ones(len(labels), np.int64)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        copies[rows] = np.diff(np.floor(np.arange(len(rows) + 1) * factors[label] + random.random()))
    return copies
