"""Which split and shard a row goes to: a function of the seed and the row, and never of who reads it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from howdah.lib.datasets.splitting import TEST, TRAIN, VALIDATION
from howdah.lib.tables import cells as text
from howdah.lib.tables.arrow import bytes_of
from howdah.lib.tables.columns import CATEGORY, Reading

_SHARES = np.array([0.8, 0.1, 0.1])
_GROUP_ORDERS = 32


def mixed(values: np.ndarray, salt: int | np.ndarray) -> np.ndarray:
    """SplitMix64's hash of each value. No two values have the same."""
    mix = values.astype(np.uint64) + (np.atleast_1d(salt).astype(np.uint64) + 1) * 0x9E3779B97F4A7C15
    mix = (mix ^ (mix >> 30)) * 0xBF58476D1CE4E5B9
    mix = (mix ^ (mix >> 27)) * 0x94D049BB133111EB
    return mix ^ (mix >> 31)


def draws(values: np.ndarray, seed: int, purpose: int) -> np.ndarray:
    """A number from 0 to 1 for each value."""
    return (mixed(mixed(values, seed), purpose) >> 11) / 2**53


def permuted(ranks: np.ndarray, sizes: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """Where each rank goes in a random order of range(size), with no table: a Feistel network, repeated
    until it lands in range."""
    halves = np.maximum(2, np.ceil(np.log2(sizes) / 2)).astype(np.uint64)
    places, left = (ranks % sizes).astype(np.uint64), np.arange(len(ranks))
    while len(left):
        half = halves[left]
        mask = (1 << half) - 1
        high, low = places[left] >> half, places[left] & mask
        for turn in range(4):
            high, low = low, high ^ (mixed(low ^ salts[left], turn) & mask)
        places[left] = (high << half) | low
        left = left[places[left] >= sizes[left]]
    return places.astype(np.int64)


def split_sizes(rows: np.ndarray) -> np.ndarray:
    """(3, classes). A class's second row is tested and its fourth validates; then each gets a tenth."""
    tenth = np.maximum(1, (rows + 5) // 10)
    validation, test = tenth * (rows >= 4), tenth * (rows >= 2)
    return np.stack([rows - validation - test, validation, test])


@dataclass
class ByRank:
    """Deals the rows of each stratum exactly 80:10:10, at random or in their order."""

    totals: np.ndarray  # rows in each stratum
    before: np.ndarray  # of those, how many come before the next row
    seed: int | None  # None keeps the order

    def deal(self, strata: np.ndarray) -> np.ndarray:
        order, counts = np.argsort(strata, kind="stable"), np.bincount(strata, minlength=len(self.totals))
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order)) + np.repeat(self.before - (counts.cumsum() - counts), counts)
        self.before = self.before + counts
        if self.seed is not None:
            ranks = permuted(ranks, self.totals[strata], mixed(strata, self.seed))
        train, validation, _ = split_sizes(self.totals)[:, strata]
        return np.select([ranks < train, ranks < train + validation], [TRAIN, VALIDATION], TEST)


def keys_of(cells: pa.Array, reading: Reading) -> np.ndarray:
    """A time, which is NaN if it is missing; or a hash of a group's label."""
    if reading.kind != CATEGORY:
        return reading.values(cells)[0]
    found = text.distinct(cells)
    content, offsets = bytes_of(text.labels(found.texts))
    places = np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
    sums = np.concatenate([np.zeros(1, np.uint64), mixed(places * 256 + content[: offsets[-1]], 0).cumsum()])
    return (np.diff(sums[offsets]) >> 11).astype(np.float64)[found.places]


@dataclass(frozen=True)
class Cuts:
    """Rows with one key stay together. Those without one are trained on."""

    starts: list[float]  # the least key of validation, and of test
    shares: list[float]  # of the sample, in each split
    order: list[int] | None = None  # for groups: the seed and purpose of the draws that order them

    @classmethod
    def in_time(cls, keys: np.ndarray, order: list[int] | None = None) -> "Cuts":
        """From a sample that has two different keys or more."""
        values, counts = np.unique(keys, return_counts=True)
        below = (counts.cumsum() - counts) / len(keys)
        test = np.clip(np.abs(below - 0.9).argmin(), min(2, len(values) - 1), None)
        validation = np.clip(np.abs(below - 0.8).argmin(), 1, max(1, test - 1))
        shares = np.diff([0, below[validation], below[test], 1])
        return cls(values[[validation, test]].tolist(), shares.tolist(), order)

    @classmethod
    def by_group(cls, keys: np.ndarray, seed: int) -> "Cuts":
        """Of some random orders of the groups, the one that comes nearest to 80:10:10."""
        orders = (cls.in_time(draws(keys, seed, number), [seed, number]) for number in range(_GROUP_ORDERS))
        return min(orders, key=lambda cuts: np.abs(cuts.shares - _SHARES).sum())

    def deal(self, keys: np.ndarray) -> np.ndarray:
        keys = draws(keys, *self.order) if self.order else keys
        return (keys[:, None] >= self.starts).sum(axis=1)
