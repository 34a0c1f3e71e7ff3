"""An adaptive mean pool as a matrix along one side of a map. The pool is that along rows, then columns."""

import numpy as np

from howdah.lib.arrays import Floats


def averaging_matrix(outputs: int, side: int) -> Floats:
    """(outputs, side). As in PyTorch, row i averages from ⌊i·side/outputs⌋ up to ⌈(i+1)·side/outputs⌉."""
    windows, places = np.arange(outputs)[:, None], np.arange(side)
    starts, stops = windows * side // outputs, -(-(windows + 1) * side // outputs)
    return (((starts <= places) & (places < stops)) / (stops - starts)).astype(np.float32)
