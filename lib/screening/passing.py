"""The rule by which a training image passes."""

import numpy as np

from howdah.lib.arrays import Floats, Integers
from howdah.lib.screening.fci import Mask
from howdah.lib.screening.options import ScreenOptions

CLEAR_EDGE = 2  # times the edge threshold; blur and noise seldom leave one as strong
FAINT_SHARE = 0.4  # of the class's usual peak


def usual_peak(peaks: Floats) -> float:
    """The lower quartile of a class's peaks. An image's peak is its strongest edge, however weak."""
    return float(np.partition(peaks, len(peaks) // 4)[len(peaks) // 4])


def is_plain(peaks: Floats, options: ScreenOptions) -> bool:
    """Whether over a quarter of the class has no edge, so that having none is no fault."""
    return usual_peak(peaks) <= options.edge_threshold


def passing(surviving: Integers, peaks: Floats, blocks: int, options: ScreenOptions) -> Mask:
    """An image fails only if it is faint, both outright and for its class, and too few blocks survive.

    `peaks` are those of a whole class, and `surviving` counts the blocks of its first images, or of all.
    """
    bar = min(CLEAR_EDGE * options.edge_threshold, FAINT_SHARE * usual_peak(peaks))
    is_supported = surviving >= options.least_among(blocks)
    return is_supported | (peaks[: len(surviving)] >= bar) | is_plain(peaks, options)
