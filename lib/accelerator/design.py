"""The sizes of one accelerator, and of the memory behind it."""

from dataclasses import dataclass
from math import lcm

P_K = 3  # taps of a kernel's row that the array takes at once
HEADER_WORDS = 5  # before a group's weights: the four bytes of its biases, then its shifts
SUM_WORDS = 4  # a 32-bit sum is stored a byte to a word

MOST_BURST = 32  # words
MOST_OPEN_BURSTS = 32  # in each direction
FIFO_WORDS = 64  # before the pool, and again after it
POOL_COLUMNS = 256  # of the line buffer, after pooling


@dataclass(frozen=True)
class Design:
    """The array is P_K × p_ch × p_num. A word, in memory and on the bus, is `p_num` channels of one pixel."""

    p_ch: int
    p_num: int
    input_depth: int  # of each half of each of the P_K banks
    weight_depth: int  # steps in each half

    @property
    def multipliers(self) -> int:
        return self.step_words * self.p_num

    @property
    def step_words(self) -> int:
        """The weights that the array uses in one cycle."""
        return P_K * self.p_ch

    @property
    def slab_channels(self) -> int:
        """Those that lie side by side in the input buffer."""
        return max(self.p_ch, self.p_num)

    @property
    def slab_planes(self) -> int:
        return self.slab_channels // self.p_num

    @property
    def slab_slices(self) -> int:
        """The steps that it takes the array to cross a slab."""
        return self.slab_channels // self.p_ch

    @property
    def filling_width(self) -> int:
        """Layers whose widths are multiples of this leave no multiplier idle."""
        return lcm(self.p_ch, self.p_num)


@dataclass(frozen=True)
class Memory:
    """One port: reads and writes share the bandwidth, and writes go first."""

    bytes_per_cycle: float
    latency: int  # cycles, from a request to its first word, and from a write's last word to its answer

    def words_per_cycle(self, design: Design) -> float:
        return min(1.0, self.bytes_per_cycle / design.p_num)


def ceiling(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
