"""One kernel's share of the array: P_K × p_ch multipliers, an adder tree, and requantisation."""

from typing import Any

from amaranth import Const, Module, Mux, Signal, signed
from amaranth.lib import wiring

from howdah.lib.accelerator.control import Rounding
from howdah.lib.accelerator.design import Design
from howdah.lib.accelerator.rtl.parts import delayed
from howdah.lib.accelerator.timing import ADDER_INPUTS, adder_levels
from howdah.lib.integer.formats import MOST_SHIFT


class Lane(wiring.Elaboratable):
    """`adding` and `is_first` go with the tree's sum. `stored` follows `total` by `ROUNDING_CYCLES`."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self.pixels = [Signal(8, name="pixel") for _ in range(design.step_words)]
        self.weights = [Signal(signed(8), name="weight") for _ in range(design.step_words)]
        self.adding, self.is_first = Signal(), Signal()
        self.bias, self.shift, self.rounding = Signal(signed(32)), Signal(range(MOST_SHIFT + 1)), Signal(2)
        self.total, self.stored = Signal(signed(32), reset_less=True), Signal(8, reset_less=True)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        terms = [delayed(m, (x * w)[:16].as_signed()) for x, w in zip(self.pixels, self.weights, strict=True)]
        for _ in range(adder_levels(self._design)):
            starts = range(0, len(terms), ADDER_INPUTS)
            terms = [delayed(m, _sum(terms[start : start + ADDER_INPUTS])) for start in starts]
        with m.If(self.adding):
            m.d.sync += self.total.eq(Mux(self.is_first, self.bias, self.total) + terms[0])
        self._round(m)
        return m

    def _round(self, m: Module) -> None:
        """A half goes to even: so round up if the half's bit is set, and a lower one or the unit's."""
        below_half = delayed(m, (~(Const(-1, signed(MOST_SHIFT + 1)) << self.shift))[1:MOST_SHIFT])
        halves = delayed(m, (self.total << 1) >> self.shift)
        has_rest = delayed(m, (self.total[: MOST_SHIFT - 1] & below_half).any())
        whole = delayed(m, (halves >> 1) + (halves[0] & (halves[1] | has_rest)))
        is_signed = self.rounding == Rounding.SIGNED
        fits = Mux(is_signed, whole[7:].all() | ~whole[7:].any(), ~whole[8:].any())
        m.d.sync += self.stored.eq(Mux(fits, whole[:8] ^ is_signed << 7, Mux(whole[-1], 0, 255)))


def _sum(terms: list[Any]) -> Any:
    half = len(terms) // 2
    return _sum(terms[:half]) + _sum(terms[half:]) if half else terms[0]
