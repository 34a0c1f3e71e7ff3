"""From a block of planes, rows and columns to AXI bursts."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from howdah.lib.accelerator.control import ADDRESS, COUNT
from howdah.lib.accelerator.design import MOST_BURST
from howdah.lib.accelerator.rtl.parts import Loops

BLOCK = data.StructLayout(
    {
        "address": ADDRESS,
        "planes": COUNT,
        "plane_stride": ADDRESS,
        "rows": COUNT,
        "row_stride": COUNT,
        "columns": ADDRESS,
    }
)
BURST = data.StructLayout({"address": ADDRESS, "words": range(MOST_BURST + 1), "is_last": 1})


class Bursts(wiring.Component):
    """They end at multiples of `MOST_BURST` words, so none crosses 4 KiB. Each takes three cycles at least.

    `block` must hold still from `start` until the last burst is taken.
    """

    block: In(BLOCK)  # type: ignore[valid-type]
    start: In(1)  # type: ignore[valid-type]
    bursts: Out(stream.Signature(BURST))  # type: ignore[valid-type]

    def elaborate(self, platform: object) -> Module:
        m, block, burst = Module(), self.block, self.bursts.payload
        m.submodules.rows = rows = Loops(
            [block.planes, block.rows], [block.plane_stride, block.row_stride], block.address
        )
        left, ends_row = Signal(ADDRESS), Signal()
        room = (MOST_BURST - burst.address[: MOST_BURST.bit_length() - 1])[: len(burst.words)]
        m.d.comb += burst.is_last.eq(ends_row & rows.ends())
        with m.FSM():
            with m.State("idle"), m.If(self.start):
                m.d.comb += rows.restart.eq(1)
                m.next = "row"
            with m.State("row"):
                m.d.sync += [burst.address.eq(rows.address), left.eq(block.columns)]
                m.next = "cut"
            with m.State("cut"):
                m.d.sync += [ends_row.eq(left <= room), burst.words.eq(Mux(left <= room, left, room))]
                m.next = "offer"
            with m.State("offer"):
                m.d.comb += self.bursts.valid.eq(1)
                with m.If(self.bursts.ready & burst.is_last):
                    m.next = "idle"
                with m.Elif(self.bursts.ready & ends_row):
                    m.d.comb += rows.advance.eq(1)
                    m.next = "row"
                with m.Elif(self.bursts.ready):
                    m.next = "rest"
            with m.State("rest"):
                m.d.sync += [burst.address.eq(burst.address + burst.words), left.eq(left - burst.words)]
                m.next = "cut"
        return m
