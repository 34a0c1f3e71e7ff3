"""The depth of the pipelines. The RTL is built from these figures, and the cycle model counts them."""

from howdah.lib.accelerator.design import Design, ceiling

BUFFER_CYCLES = 2  # from an address to the bytes under the multipliers
ADDER_INPUTS = 4  # between two registers of the tree
ROUNDING_CYCLES = 3
QUOTIENT_BITS = 10  # of a mean: one to tell saturation, eight, and the half
MEAN_CYCLES = QUOTIENT_BITS + 4  # for one channel


def adder_levels(design: Design) -> int:
    terms, levels = design.step_words, 0
    while terms > 1:
        terms, levels = ceiling(terms, ADDER_INPUTS), levels + 1
    return levels


def cycles_to_sum(design: Design) -> int:
    """From a step's address to the sum of its products."""
    return BUFFER_CYCLES + 1 + adder_levels(design)


def pipeline_cycles(design: Design) -> int:
    """From a pixel's last step to its word."""
    return cycles_to_sum(design) + 1 + ROUNDING_CYCLES
