"""A quadtree of (mean, deviation) points that is only a sorted array.

A point's key interleaves the bits of its two float32s. Floats that are not negative sort as their bits do, so
the keys that share a prefix lie together in the array, and in one box whose sides are relative to its place.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from howdah.lib.arrays import Floats, Integers

Keys = NDArray[np.uint64]
Doubles = NDArray[np.float64]

FLAT = 0  # the key of every point with no deviation

_LANES = np.array(
    [
        (1, 0x2222222222222222),
        (2, 0x0C0C0C0C0C0C0C0C),
        (4, 0x00F000F000F000F0),
        (8, 0x0000FF000000FF00),
        (16, 0x00000000FFFF0000),
    ],
    np.uint64,
)
_LARGEST_FLOAT_BITS = 0x7F7FFFFF
_CACHED_POINTS = 1 << 14


def keys_of(moments: Floats) -> Keys:
    """(n, 2) finite moments, none negative, as (n,) keys. Only a flat point loses anything: its mean."""
    keys = np.empty(len(moments), np.uint64)
    for start in range(0, len(keys), _CACHED_POINTS):
        part = np.abs(moments[start : start + _CACHED_POINTS], order="C")  # -0.0 has a bit set
        keys[start : start + len(part)] = _swapped(part.view(np.uint64)[:, 0], _LANES[::-1]) * (
            part[:, 1] > 0
        )
    return keys


def moments_at(keys: Keys) -> Floats:
    bits = _swapped(keys, _LANES).view(np.uint32)
    return np.minimum(bits, _LARGEST_FLOAT_BITS).view(np.float32).reshape(-1, 2)


def _swapped(words: Keys, lanes: Keys) -> Keys:
    """The perfect shuffle of each word's halves or, with the lanes in rising order, its inverse."""
    for shift, lane in lanes:
        moved = (words ^ (words >> shift)) & lane
        words = words ^ moved ^ (moved << shift)
    return words


def thinned(keys: Keys, most: int) -> Keys:
    """One key from each occupied cell of the finest grid that leaves at most `most`. Sorted."""
    keys = np.sort(keys)
    steps = keys[1:] ^ keys[:-1]
    if len(steps) >= most:
        steps[steps <= _below_top_bit(np.partition(steps, -most)[-most:][:1])] = 0
    return np.concatenate([keys[:1], keys[1:][steps > 0]])


def _below_top_bit(words: Keys) -> Keys:
    """Set every bit from the highest one down."""
    for shift in (1, 2, 4, 8, 16, 32):
        words = words | (words >> np.uint64(shift))
    return words


class Cells(NamedTuple):
    """Some nodes of the tree. Each is a range of the sorted keys."""

    keys: Keys
    start: Integers
    stop: Integers

    @classmethod
    def root(cls, keys: Keys) -> Self:
        return cls(keys, np.array([0]), np.array([len(keys)]))

    def taken(self, chosen: NDArray[np.bool_]) -> Self:
        return self._replace(start=self.start[chosen], stop=self.stop[chosen])

    def boxes(self) -> tuple[Doubles, NDArray[np.bool_]]:
        """(4, n): the least mean and deviation, then the greatest. And which cells are a single point."""
        free = self._free_bits()
        high = self.keys[self.start] | free
        return np.vstack([moments_at(high ^ free).T, moments_at(high).T], dtype=np.float64), free == 0

    def halved(self) -> Self:
        """Cell i becomes cells 2i and 2i + 1. The first half of a single point is empty."""
        middle = np.searchsorted(self.keys, self.keys[self.stop - 1] & ~(self._free_bits() >> 1))
        start, stop = np.column_stack([self.start, middle]), np.column_stack([middle, self.stop])
        return self._replace(start=start.ravel(), stop=stop.ravel())

    def _free_bits(self) -> Keys:
        return _below_top_bit(self.keys[self.start] ^ self.keys[self.stop - 1])
