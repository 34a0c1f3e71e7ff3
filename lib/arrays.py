"""Array types, cutting a length into shares, and softmax."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]


def equal_ranges(length: int, parts: int) -> list[range]:
    return [range(*ends) for ends in pairwise(length * part // parts for part in range(parts + 1))]


def softmax(scores: Floats) -> Floats:
    """Each row of (n, classes)."""
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
