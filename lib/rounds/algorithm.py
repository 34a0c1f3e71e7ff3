"""What the round loop needs to know of a method: how to map, whom to trust, and how to update."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from howdah.lib.arrays import Floats

Item = TypeVar("Item")

# Updates are added in fixed groups of this many, so that no task opens a file of every worker.
# Rounding depends on the grouping, so changing it changes results.
GROUP = 16


class Assignment(NamedTuple):
    worker: int
    round: int
    shared: Floats  # (rows, width), the same for all workers; read only
    private: Floats  # what this worker carried over; empty at the start and after it was dropped
    tick: Callable[[], None]  # call often: it shows progress, and raises once the work is unwanted


class Contribution(NamedTuple):
    summary: Floats  # (summary_size,)
    update: Floats  # (width,)
    private: Floats  # a new array: the old one may be on its way into a checkpoint


class Verdict(NamedTuple):
    weights: Floats  # (workers,): each update's share of the total; those at zero are never read
    dropped: dict[int, str]  # worker -> why
    loss: float
    metrics: dict[str, float]
    last: bool


@dataclass(frozen=True)
class Algorithm:
    """All three functions are pure, which is why replay gives the same bytes."""

    workers: int
    summary_size: int
    map: Callable[[Assignment], Contribution]
    # (round, summaries of shape (workers, summary_size)) -> verdict
    judge: Callable[[int, Floats], Verdict]
    # (shared[:, columns], weighted total of updates[columns], columns) -> new shared[:, columns]
    update: Callable[[Floats, Floats, range], Floats]


@dataclass(frozen=True)
class Merging:
    """A method whose reduction is no sum: all workers go to one key. Both functions are pure.

    A summary is the worker's whole message, of any length, and its update is empty. Every resident task
    reads every message, so they should be small.
    """

    workers: int
    map: Callable[[Assignment], Contribution]
    # (shared, the summaries in worker order) -> the verdict, whose weights are unused, and the new shared
    merge: Callable[[Floats, list[Floats]], tuple[Verdict, Floats]]


Method = Algorithm | Merging


def weighted_sum(terms: Iterable[tuple[np.float32, Floats]], width: int) -> Floats:
    """Add in the order given. Columns are independent, so how they are sliced does not matter."""
    total = np.zeros(width, np.float32)
    for weight, values in terms:
        total += weight * values
    return total


def in_groups(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[start : start + GROUP] for start in range(0, len(items), GROUP))
