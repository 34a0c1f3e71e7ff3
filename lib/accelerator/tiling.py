"""Cuts a stage's output into tiles whose input fits one half of the buffer."""

from bisect import bisect_right

from howdah.lib.accelerator.design import P_K, POOL_COLUMNS, Design, ceiling
from howdah.lib.accelerator.stages import Stage
from howdah.lib.arrays import equal_ranges


def depth_needed(stage: Stage, design: Design, rows: int = 1, columns: int = 1) -> int:
    """Of each bank, for a tile of so many output pixels."""
    return stage.steps(design).slabs * stage.reach(0, rows) * ceiling(stage.reach(1, columns), P_K)


def tiles_of(stage: Stage, design: Design) -> tuple[list[range], list[range]]:
    """Rows and columns, cut so as to read the fewest words: each tile reads its halo, and all the weights."""
    height, width, channels = stage.output
    planes = ceiling(stage.source[2], design.p_num)
    weights = ceiling(channels, design.p_num) * stage.group_words(design)

    def cut(across: int) -> tuple[float, int, int]:
        columns = ceiling(width, across)
        rows = bisect_right(
            range(1, height + 1),
            design.input_depth,
            key=lambda rows: depth_needed(stage, design, rows, columns),
        )
        if not rows:
            return float("inf"), 0, across
        down = ceiling(height, rows)
        words = planes * stage.reach(0, ceiling(height, down)) * stage.reach(1, columns) + weights
        return down * across * words, down, across

    _, down, across = min(map(cut, range(ceiling(width, POOL_COLUMNS), width + 1)))
    return equal_ranges(height, down), equal_ranges(width, across)
