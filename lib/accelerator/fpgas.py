"""Devices, and how much of one a design takes."""

from typing import NamedTuple

from howdah.lib.accelerator.design import FIFO_WORDS, P_K, POOL_COLUMNS, Design, ceiling

BlockShapes = tuple[
    tuple[int, int], ...
]  # (depth, bits) of a block RAM with one port to read and one to write

M20K = ((512, 40), (1024, 20), (2048, 10), (4096, 5), (8192, 2), (16384, 1))
EBR = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))


class Fpga(NamedTuple):
    multipliers: int  # of 18 bits; each takes one of our products
    ram_blocks: int
    block_shapes: BlockShapes
    clock: float  # MHz


# The Arria's clock is the published design's. Ours has been placed and routed only on an ECP5.
FPGAS = {
    "arria10-gx1150": Fpga(3036, 2713, M20K, 191.67),
    "ecp5-25f": Fpga(28, 56, EBR, 75),
    "ecp5-45f": Fpga(72, 108, EBR, 75),
    "ecp5-85f": Fpga(156, 208, EBR, 75),
}


def ram_blocks(design: Design, shapes: BlockShapes) -> int:
    """At most: a synthesiser may build the FIFOs from logic."""
    word = 8 * design.p_num
    memories = [
        (P_K * design.slab_planes, 2 * design.input_depth, word),
        (design.step_words, 2 * design.weight_depth, word),
        (1, POOL_COLUMNS, word),
        (1, FIFO_WORDS, word + 3),  # with the flags that end a row, a group and a tile
        (1, FIFO_WORDS, word),
    ]
    return sum(
        count * min(ceiling(depth, deep) * ceiling(bits, wide) for deep, wide in shapes)
        for count, depth, bits in memories
    )
