"""The control word: all that the four units need to know about one tile. Every engine reads this table."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray


class Pool(IntEnum):
    NONE = 0
    MAX = 1  # 2×2
    GLOBAL_MAX = 2
    GLOBAL_MEAN = 3


class Rounding(IntEnum):
    UNSIGNED = 0  # its lower bound is the ReLU: in a chain, whatever a ReLU reads is unsigned
    SIGNED = 1  # stored with the zero point 128
    SUMS = 2  # none: they are stored whole


ADDRESS, COUNT = 28, 16

# The bits of each field that the hardware keeps. Addresses and strides count words.
FIELDS = {
    "groups": COUNT,  # of p_num kernels; 0 ends the program
    "waits_for": 24,  # the tiles that must be in memory before this one's input is read
    "input": ADDRESS,
    "planes": COUNT,
    "plane_stride": ADDRESS,
    "rows": COUNT,
    "row_stride": COUNT,
    "columns": COUNT,
    "weights": ADDRESS,
    "group_words": ADDRESS,
    # In a bank of the input buffer, which holds every P_K-th column:
    "pitch": COUNT,  # from a row to the next
    "slab": COUNT,  # from a slab of channels to the next
    "row_step": COUNT,  # from an output row to the next
    "column_step": COUNT,  # the horizontal stride is column_step · P_K + column_turn
    "column_turn": 2,
    # The loops of the convolution, outermost first:
    "out_rows": COUNT,
    "out_columns": COUNT,
    "slabs": COUNT,
    "slices": 8,
    "kernel_rows": 8,
    "chunks": 8,  # of P_K taps
    "rounding": 2,
    "pool": 2,
    # A mean is round(((Σ stored − mean_zeros) << mean_shift) / mean_divisor), plus 128 if it is signed.
    "mean_zeros": 24,
    "mean_shift": 4,
    "mean_divisor": 31,
    "mean_signed": 1,
    "output": ADDRESS,
    "output_plane_stride": ADDRESS,
    "output_rows": COUNT,
    "output_row_stride": COUNT,
    "output_columns": COUNT,
}
CONTROL_WORD = np.dtype([(name, "<u4") for name in FIELDS])  # 128 bytes: whole words on any bus

ControlWords = NDArray[np.void]
