"""The fourth unit: stores each tile, and counts those that memory has acknowledged."""

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFO

from howdah.lib.accelerator.control import FIELDS
from howdah.lib.accelerator.design import FIFO_WORDS, MOST_OPEN_BURSTS, Design
from howdah.lib.accelerator.rtl.bursts import BURST, Bursts
from howdah.lib.accelerator.rtl.parts import fields

_BLOCK_FIELDS = {
    "address": "output",
    "planes": "groups",
    "plane_stride": "output_plane_stride",
    "rows": "output_rows",
    "row_stride": "output_row_stride",
    "columns": "output_columns",
}
WRITING = fields(*_BLOCK_FIELDS.values())


class Writer(wiring.Elaboratable):
    """A burst begins only when all its words are in the FIFO, so that it never holds the bus idle."""

    def __init__(self, design: Design) -> None:
        self.tiles = stream.Signature(WRITING).create()
        self.words, self.beats = (stream.Signature(8 * design.p_num).create() for _ in range(2))
        self.fifo_level = Signal(range(FIFO_WORDS + 1))
        self.requests, self.is_last_beat = stream.Signature(BURST).create(), Signal()
        self.acknowledged, self.restart = Signal(), Signal()
        self.tiles_written = Signal(FIELDS["waits_for"])

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.cutter = cutter = Bursts()
        m.submodules.open = open_bursts = SyncFIFO(
            width=1, depth=MOST_OPEN_BURSTS
        )  # whether each ends a tile
        bursts, burst = cutter.bursts, cutter.bursts.payload
        is_cutting, beats_left = Signal(), Signal.like(burst.words)
        m.d.comb += self.tiles.ready.eq(~is_cutting)
        m.d.sync += cutter.start.eq(self.tiles.valid & ~is_cutting)
        with m.If(self.tiles.valid & ~is_cutting):
            m.d.sync += [
                cutter.block[side].eq(self.tiles.payload[name]) for side, name in _BLOCK_FIELDS.items()
            ]
            m.d.sync += is_cutting.eq(1)

        is_free = (beats_left == 0) & ~self.requests.valid & open_bursts.w_rdy
        m.d.comb += [
            bursts.ready.eq(is_free & (self.fifo_level >= burst.words)),
            self.beats.payload.eq(self.words.payload),
            self.beats.valid.eq(self.words.valid & (beats_left != 0)),
            self.words.ready.eq(self.beats.ready & (beats_left != 0)),
            self.is_last_beat.eq(beats_left == 1),
            open_bursts.w_data.eq(burst.is_last),
            open_bursts.w_en.eq(bursts.valid & bursts.ready),
            open_bursts.r_en.eq(self.acknowledged),
        ]
        with m.If(self.requests.ready):
            m.d.sync += self.requests.valid.eq(0)
        with m.If(self.beats.valid & self.beats.ready):
            m.d.sync += beats_left.eq(beats_left - 1)
        with m.If(bursts.valid & bursts.ready):
            m.d.sync += [self.requests.payload.eq(burst), self.requests.valid.eq(1)]
            m.d.sync += [beats_left.eq(burst.words), is_cutting.eq(~burst.is_last)]
        with m.If(self.restart):
            m.d.sync += self.tiles_written.eq(0)
        with m.Elif(self.acknowledged & open_bursts.r_data):
            m.d.sync += self.tiles_written.eq(self.tiles_written + 1)
        return m
