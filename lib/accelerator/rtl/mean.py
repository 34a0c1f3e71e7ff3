"""The exact mean of one channel, by long division. It is needed once for each channel of a net."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring

from howdah.lib.accelerator.control import FIELDS
from howdah.lib.accelerator.timing import QUOTIENT_BITS

SUM_BITS = FIELDS["mean_zeros"] + 1
_BITS = FIELDS["mean_divisor"] + QUOTIENT_BITS + 1


class Mean(wiring.Elaboratable):
    """From `start` to `done` it takes `MEAN_CYCLES`. control.py has the formula."""

    def __init__(self, tile: Any) -> None:
        self._tile = tile
        self.start, self.total, self.done, self.stored = Signal(), Signal(SUM_BITS), Signal(), Signal(8)

    def elaborate(self, platform: object) -> Module:
        m, tile = Module(), self._tile
        centred, rest = Signal(signed(SUM_BITS + 1), reset_less=True), Signal(signed(_BITS), reset_less=True)
        # Twice the dividend, so that the last bit of the quotient is the half.
        trial, halves = Signal(_BITS, reset_less=True), Signal(QUOTIENT_BITS, reset_less=True)
        bits_left = Signal(range(QUOTIENT_BITS))
        with m.FSM():
            with m.State("idle"), m.If(self.start):
                m.d.sync += centred.eq(self.total - tile.mean_zeros)
                m.next = "shift"
            with m.State("shift"):
                m.d.sync += rest.eq((centred << tile.mean_shift) << 1)
                m.next = "offset"
            with m.State("offset"):
                m.d.sync += rest.eq(rest + Mux(tile.mean_signed, tile.mean_divisor << 8, 0))
                m.d.sync += [
                    trial.eq(tile.mean_divisor << QUOTIENT_BITS - 1),
                    bits_left.eq(QUOTIENT_BITS - 1),
                ]
                m.next = "divide"
            with m.State("divide"):  # a negative dividend leaves all zeros, and a large one sets the top bit
                less = rest - trial
                m.d.sync += [
                    halves.eq(Cat(~less[-1], halves)),
                    trial.eq(trial >> 1),
                    bits_left.eq(bits_left - 1),
                ]
                with m.If(~less[-1]):
                    m.d.sync += rest.eq(less)
                with m.If(bits_left == 0):
                    m.next = "round"
            with m.State("round"):
                whole = halves[1:] + (halves[0] & (halves[1] | rest.any()))
                m.d.comb += [self.stored.eq(Mux(whole[8:].any(), 255, whole)), self.done.eq(1)]
                m.next = "idle"
        return m
