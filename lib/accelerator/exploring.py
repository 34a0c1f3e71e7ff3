"""Which array runs a net soonest on a device."""

from collections.abc import Iterator
from dataclasses import dataclass

from howdah.lib.accelerator.cycles import predicted_cycles
from howdah.lib.accelerator.design import P_K, Design, Memory
from howdah.lib.accelerator.fpgas import Fpga, ram_blocks
from howdah.lib.accelerator.options import MOST_P_CH, P_NUMS, DesignOptions, fit_together
from howdah.lib.accelerator.plan import fitted, plan_stages
from howdah.lib.accelerator.stages import stages_of
from howdah.lib.errors import HowdahError
from howdah.lib.nets.architecture import Architecture

INPUT_DEPTHS = (128, 256, 512, 1024, 2048, 4096)
SPAN = 16  # the smallest array tried is this much smaller than the largest that fits
NEAR = 1.01  # a design this close to the fastest is as good, and the smaller wins


@dataclass(frozen=True)
class Choice:
    p_ch: int
    p_num: int
    input_depth: int
    multipliers: int
    ram_blocks: int
    cycles: int
    milliseconds: float
    busy: float  # the share of the multipliers' cycles that do useful work


def sweep(net: Architecture, fpga: Fpga, memory: Memory) -> list[Choice]:
    """For each array that fits, its best buffer. The best of all comes first."""
    stages = stages_of(net)
    arrays = {shape: [fitted(stages, each) for each in _designs(*shape)] for shape in _arrays(fpga)}
    fitting = {
        shape: list(dict.fromkeys(kept))
        for shape, designs in arrays.items()
        if (kept := [each for each in designs if ram_blocks(each, fpga.block_shapes) <= fpga.ram_blocks])
    }
    if not fitting:
        raise HowdahError(
            f"No array for this net fits {fpga.multipliers:,} multipliers and {fpga.ram_blocks:,} RAM "
            "blocks; choose a larger --fpga, or compress the net."
        )
    most = max(p_ch * p_num for p_ch, p_num in fitting)

    def choice(design: Design) -> Choice:
        cycles = predicted_cycles(plan_stages(stages, design), memory)
        return Choice(
            design.p_ch,
            design.p_num,
            design.input_depth,
            design.multipliers,
            ram_blocks(design, fpga.block_shapes),
            cycles,
            cycles / fpga.clock / 1e3,
            net.forward_flops / (2 * design.multipliers * cycles),
        )

    choices = [
        _best(list(map(choice, designs[-3:])))
        for (p_ch, p_num), designs in fitting.items()
        if SPAN * p_ch * p_num >= most
    ]
    best = _best(choices)
    return sorted(choices, key=lambda each: (each is not best, each.cycles))


def filling_widths(net: Architecture, design: Design) -> dict[str, int]:
    """Each convolution's width, cut to the next that fills the array. One that is narrower stays."""
    step = design.filling_width
    return {each.name: each.width // step * step or each.width for each in net.layers if each.kind == "conv"}


def _arrays(fpga: Fpga) -> Iterator[tuple[int, int]]:
    """P_ch is a power of two, or three times one."""
    for p_num in P_NUMS:
        for p_ch in range(1, min(MOST_P_CH, fpga.multipliers // (P_K * p_num)) + 1):
            if p_ch // (p_ch & -p_ch) in (1, 3) and fit_together(p_ch, p_num):
                yield p_ch, p_num


def _designs(p_ch: int, p_num: int) -> list[Design]:
    return [DesignOptions(p_ch=p_ch, p_num=p_num, input_depth=depth).design for depth in INPUT_DEPTHS]


def _best(choices: list[Choice]) -> Choice:
    least = min(each.cycles for each in choices)
    near = (each for each in choices if each.cycles <= NEAR * least)
    return min(near, key=lambda each: (each.multipliers, each.ram_blocks, each.cycles))
