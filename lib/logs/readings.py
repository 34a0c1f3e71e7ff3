"""What every reader of accelerometer logs hands on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from howdah.lib.arrays import Floats

UNLABELLED = -1
LARGEST_VALUE = 1e9  # on an axis: far beyond any sensor, and far from overflow


class Readings(NamedTuple):
    """Consecutive samples of one sensor of one person, in the order and the units of their file."""

    person: str
    sensor: str  # tells apart one person's devices and files, whose clocks may differ; or empty
    times: NDArray[np.float64]  # (n,), finite
    time_unit: str | None  # "s" if they were dates or were counted from a rate; None if only the steps tell
    values: Floats  # (n, 3), finite
    labels: NDArray[np.int32]  # (n,): places in `names`, or UNLABELLED
    names: tuple[str, ...]  # as written: whoever joins them must compare them without letter case
    aliases: tuple[str, ...] = ()  # spellings of `person`, in another letter case, that some of the rows have
