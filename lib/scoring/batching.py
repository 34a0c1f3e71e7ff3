"""Batches that depend on the net and the data alone. Rounding varies with the batch, so tasks must not."""

from collections.abc import Iterable, Iterator
from itertools import islice
from math import prod
from typing import TypeVar

from howdah.lib.arrays import equal_ranges
from howdah.lib.integer.model import ImageModel
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.soundness import working_values

LAYER_VALUES = 1 << 22  # 16 MB for a batch in the widest layer
NET_VALUES = 1 << 27  # 512 MB in all, for a net that can free no layer's output early
MOST_IMAGES = 256
MOST_SECONDS_OF_A_SMALL_JOB = 1.0  # loading PyTorch takes several times that

Item = TypeVar("Item")


def batch_size(architecture: Architecture, least: int = 1) -> int:
    """A power of two, so that it divides `MOST_IMAGES`. It is `least` or more, if memory allows."""
    widest = max(map(prod, architecture.shapes.values()))
    fitting = min(MOST_IMAGES, max(least, LAYER_VALUES // widest), NET_VALUES // working_values(architecture))
    return 1 << (max(1, fitting).bit_length() - 1)


def most_tiles(model: ImageModel) -> int | None:
    """How many inputs to the net one image can become. None unless it is a model of tiles."""
    screening = model.screening
    return screening.blocks_in(model.preparation) if screening and screening.output == "tiles" else None


def divide(length: int, step: int, tasks: int) -> list[range]:
    """Cut `range(length)` into at most `tasks` near-equal ranges, each starting at a multiple of `step`."""
    steps = -(-length // step)
    shares = equal_ranges(steps, min(tasks, steps))
    return [range(length)[share.start * step : share.stop * step] for share in shares]


def in_groups(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while group := list(islice(remaining, size)):
        yield group
