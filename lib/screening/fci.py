"""The feature correlation index, and the blocks that survive it, without comparing all pairs.

Two quadtrees are walked together. A pair of cells is settled as a whole when all of its pairs of blocks reach
ε, or none can, and a cell of blocks is finished once its support is certain or out of reach. Only single
points meet the formula itself, so the answer is that of all pairs, to the last bit.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from howdah.lib.arrays import Floats, Integers
from howdah.lib.screening.quadtree import FLAT, Cells, Doubles, Keys, keys_of

Mask = NDArray[np.bool_]

MOST_BLOCKS_IN_MEMORY = 1 << 24
_MOST_CELL_PAIRS = 1 << 15  # in one step, so that it runs in the cache
_MARGIN = 1e-14  # well above the formula's rounding


class Blocks(Protocol):
    """(n, 2) float32 moments, none negative: an array, or something that reads slices of one."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Floats: ...


def fci(x: Floats | Doubles, y: Floats | Doubles) -> Doubles:
    """For moments (..., 2), each a mean μ and a deviation σ, in float64:

    FCI = 2 σx σy / (σx² + σy² + (μx − μy)²), and 0 if either σ is 0
    """
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    product = 2 * x[..., 1] * y[..., 1]
    spread = x[..., 1] ** 2 + y[..., 1] ** 2 + (x[..., 0] - y[..., 0]) ** 2
    return np.divide(product, spread, out=np.zeros_like(product), where=product > 0)


def survivors(blocks: Blocks, epsilon: float, support: int, most: int = MOST_BLOCKS_IN_MEMORY) -> Mask:
    """Mark the blocks that reach `epsilon`, which is above 0, with at least `support` others.

    Memory holds `most` blocks at a time, and a byte for each of the rest. In a larger class, the blocks that
    their own stretch does not support are pooled, and each pool costs a few more passes over the class.
    """
    needed = support + 1  # a block reaches any ε with itself
    alive = np.empty(len(blocks), bool)
    places: list[Integers] = []
    doubted: list[Keys] = []
    for start in range(0, len(blocks), most):
        keys = keys_of(blocks[start : start + most])
        ordered = _ordered(keys)
        passed = _in_order(keys, ordered, _counts(ordered, ordered, epsilon, needed, needed) >= needed)
        alive[start : start + most] = passed
        if len(blocks) > most:
            doubtful = np.flatnonzero(~passed & (keys != FLAT))
            places.append(start + doubtful)
            doubted.append(keys[doubtful])
            if 2 * sum(map(len, places)) >= most or start + most >= len(blocks):
                alive[np.concatenate(places)] = reaching(
                    np.concatenate(doubted), blocks, epsilon, needed, most
                )
                places, doubted = [], []
    return alive


def reaching(
    keys: Keys, blocks: Blocks, epsilon: float, needed: int, most: int = MOST_BLOCKS_IN_MEMORY
) -> Mask:
    """Mark the keys that reach `epsilon` with at least `needed` of the blocks."""
    ordered = _ordered(keys)
    passed, undecided = np.zeros(len(ordered), bool), np.arange(len(ordered))
    starts = range(0, len(blocks), most)
    # Exact counts are dear when they are large, so stretches are counted roughly, and again for close calls.
    slack = 2 * needed // len(starts) if len(starts) > 1 else 0
    while len(undecided):
        found = np.zeros(len(undecided), np.int64)
        for start in starts:
            if not (short := found < needed).any():
                break
            others = _ordered(keys_of(blocks[start : start + most]))
            least = needed - (len(blocks) - min(most, len(blocks) - start))
            found[short] += _counts(ordered[undecided[short]], others, epsilon, needed, least, slack)
        passed[undecided] = found >= needed
        undecided = undecided[(found < needed) & (found + slack * len(starts) >= needed)]
        slack //= 4
    return _in_order(keys, ordered, passed)


def close_pairs(moments: Floats, epsilon: float) -> Iterator[tuple[Integers, Integers, Doubles]]:
    """Every x < y that reaches `epsilon`, as (x, y, FCI), a million comparisons at a time. O(n²)."""
    step = max(1, (1 << 20) // max(1, len(moments)))
    for start in range(0, len(moments), step):
        values = fci(moments[start : start + step, None], moments[None, start:])
        x, y = np.nonzero(np.triu(values >= epsilon, 1))
        yield start + x, start + y, values[x, y]


def _ordered(keys: Keys) -> Keys:
    ordered = np.sort(keys)
    return ordered[np.searchsorted(ordered, np.uint64(FLAT), "right") :]


def _in_order(keys: Keys, ordered: Keys, passed: Mask) -> Mask:
    """From a mask over the sorted keys to one over the keys. Its runs are few, so this beats an argsort."""
    changes = ordered[np.diff(passed, prepend=False)]
    return (np.searchsorted(changes, keys, "right") & 1).astype(bool)


class _Front(NamedTuple):
    """The pairs of cells that are not settled: `ours[x[i]]` with `theirs[y[i]]`."""

    ours: Cells
    found: Integers  # for each of our cells, the blocks that are sure to reach ε with all of it
    theirs: Cells
    x: Integers
    y: Integers

    def keeping(self, pairs: Mask) -> "_Front":
        """Only these pairs, and the cells that they name."""
        (ours, x), (theirs, y) = _named(self.x[pairs], self.ours), _named(self.y[pairs], self.theirs)
        return _Front(self.ours.taken(ours), self.found[ours], self.theirs.taken(theirs), x, y)

    def halved(self) -> "_Front":
        ours, theirs = self.ours.halved(), self.theirs.halved()
        x = np.concatenate([2 * self.x, 2 * self.x, 2 * self.x + 1, 2 * self.x + 1])
        y = np.concatenate([2 * self.y, 2 * self.y + 1] * 2)
        filled = (ours.start < ours.stop)[x] & (theirs.start < theirs.stop)[y]
        return _Front(ours, self.found.repeat(2), theirs, x, y).keeping(filled)


def _named(numbers: Integers, cells: Cells) -> tuple[Mask, Integers]:
    named = np.zeros(len(cells.start), bool)
    named[numbers] = True
    return named, (np.cumsum(named) - 1)[numbers]


def _counts(ours: Keys, theirs: Keys, epsilon: float, enough: int, least: int, slack: int = 0) -> Integers:
    """How many of `theirs` reach ε with each of `ours`. Both are sorted.

    A count is at most `slack` too low, unless it has reached `enough` or the true one is below `least`.
    """
    steps = np.zeros(len(ours) + 1, np.int64)
    zero = np.zeros(1, np.int64)
    fronts = (
        [_Front(Cells.root(ours), zero, Cells.root(theirs), zero, zero)] if len(ours) * len(theirs) else []
    )
    while fronts:
        front = fronts.pop()
        cells = len(front.found)
        if len(front.x) > _MOST_CELL_PAIRS and cells > 1:
            fronts += [front.keeping(front.x < cells // 2), front.keeping(front.x >= cells // 2)]
            continue
        sure, unsettled = _compare(front, epsilon)
        sizes = (front.theirs.stop - front.theirs.start)[front.y]
        found = front.found + np.bincount(front.x, sizes * sure, cells).astype(np.int64)
        possible = np.bincount(front.x, sizes * unsettled, cells)
        done = (found >= enough) | (possible <= slack) | (found + possible < least)
        steps[front.ours.start[done]] += found[done]
        steps[front.ours.stop[done]] -= found[done]
        if not done.all():
            fronts.append(front._replace(found=found).keeping(unsettled & ~done[front.x]).halved())
    return np.cumsum(steps, out=steps)[:-1]


def _compare(front: _Front, epsilon: float) -> tuple[Mask, Mask]:
    """Which pairs of cells reach ε throughout, and which may in part. It bounds the two sides of

    FCI ≥ ε  ⇔  (μx − μy)² + (σx − σy)² ≤ 2 σx σy (1/ε − 1)
    """
    (ours, our_points), (theirs, their_points) = front.ours.boxes(), front.theirs.boxes()
    ours, theirs = ours.take(front.x, axis=1), theirs.take(front.y, axis=1)
    above, below = ours[:2] - theirs[2:], theirs[:2] - ours[2:]
    nearest = np.square(np.maximum(np.maximum(above, below), 0)).sum(axis=0)
    farthest = np.square(np.minimum(above, below)).sum(axis=0)
    sure = farthest < 2 * ((1 - _MARGIN) / epsilon - 1) * ours[1] * theirs[1]
    unsettled = ~sure & (nearest <= 2 * ((1 + _MARGIN) / epsilon - 1) * ours[3] * theirs[3])
    points = np.flatnonzero(unsettled & our_points[front.x] & their_points[front.y])
    sure[points] = fci(ours[:2, points].T, theirs[:2, points].T) >= epsilon
    unsettled[points] = False
    return sure, unsettled
