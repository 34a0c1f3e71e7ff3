"""Dividing a table's rows into shares. Each gives a sum and a count, and the reducer divides once."""

from collections.abc import Iterator, Sequence

import numpy as np

from howdah.lib.arrays import equal_ranges
from howdah.lib.datasets.manifest import Shard
from howdah.lib.evolution.operators import Fitness

KEPT_BYTES = 256 << 20  # of prepared rows, in a task


def share_of(shards: Sequence[Shard], share: int, shares: int) -> Iterator[tuple[Shard, slice]]:
    """Any cut will do, since `error_sums` adds up exactly."""
    wanted, passed = equal_ranges(sum(shard.rows for shard in shards), shares)[share], 0
    for shard in shards:
        start, stop = max(wanted.start - passed, 0), min(wanted.stop - passed, shard.rows)
        if start < stop:
            yield shard, slice(start, stop)
        passed += shard.rows


def mean_loss(sums: Fitness, count: int) -> Fitness:
    return sums / count if count else np.full_like(sums, np.nan)
