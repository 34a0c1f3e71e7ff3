"""Figures of merit, from a table of counts for classes and from a few sums for values."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from math import sqrt
from statistics import fmean
from typing import NamedTuple

import numpy as np

# confusion[true class][predicted class] = inputs. Zeros are left out, so many classes cost little.
Confusion = Mapping[str, Mapping[str, int]]


def added(tables: Iterable[Confusion]) -> dict[str, dict[str, int]]:
    """The sum, with rows and columns in the order of their names."""
    total: dict[str, Counter[str]] = defaultdict(Counter)
    for table in tables:
        for name, row in table.items():
            total[name].update(row)
    return {name: dict(sorted(row.items())) for name, row in sorted(total.items())}


def records(confusion: Confusion) -> int:
    return sum(sum(row.values()) for row in confusion.values())


def accuracy(confusion: Confusion) -> float:
    return sum(row.get(name, 0) for name, row in confusion.items()) / records(confusion)


def recall(confusion: Confusion) -> dict[str, float]:
    """The share of each class's inputs that were given that class."""
    return {name: row.get(name, 0) / sum(row.values()) for name, row in confusion.items()}


def macro_f1(confusion: Confusion) -> float:
    """The mean F1 of the classes that occur or are predicted, as in scikit-learn.

    F1_c = 2 right_c / (inputs of c + predictions of c)
    """
    mentions: Counter[str] = Counter()
    for name, row in confusion.items():
        mentions[name] += sum(row.values())
        mentions.update(row)
    return fmean(2 * confusion.get(name, {}).get(name, 0) / count for name, count in mentions.items())


class Residuals(NamedTuple):
    """What a regression's figures need. JSON carries it as a list."""

    rows: int = 0
    squared: float = 0.0  # sum (answer - truth)²
    absolute: float = 0.0  # sum |answer - truth|
    mean: float = 0.0  # of the truth
    spread: float = 0.0  # sum (truth - mean)²

    @classmethod
    def of(cls, answers: np.ndarray, truth: np.ndarray) -> "Residuals":
        if not len(truth):
            return cls()
        with np.errstate(over="ignore", invalid="ignore"):
            # From the first value, so that a constant truth has no spread at all.
            errors, mean = np.abs(answers - truth), truth[0] + (truth - truth[0]).mean()
            sums = np.square(errors).sum(), errors.sum(), mean, np.square(truth - mean).sum()
        return cls(len(truth), *map(float, sums))

    def plus(self, other: "Residuals") -> "Residuals":
        """By Chan's update, which stays exact where the mean dwarfs the spread."""
        if not (self.rows and other.rows):
            return self if self.rows else other
        rows, gap = self.rows + other.rows, other.mean - self.mean
        return Residuals(
            rows,
            self.squared + other.squared,
            self.absolute + other.absolute,
            self.mean + gap * other.rows / rows,
            self.spread + other.spread + gap * gap * self.rows * other.rows / rows,
        )

    @property
    def rmse(self) -> float:
        return sqrt(self.squared / self.rows)

    @property
    def mae(self) -> float:
        return self.absolute / self.rows

    @property
    def r2(self) -> float | None:
        """None if the truth is constant."""
        return 1 - self.squared / self.spread if self.spread else None
