"""The first unit: fetches each control word, then the tile's input, then its weights a group at a time."""

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import stream, wiring

from howdah.lib.accelerator.control import ADDRESS, CONTROL_WORD, COUNT, FIELDS
from howdah.lib.accelerator.design import Design
from howdah.lib.accelerator.rtl.buffers import InputBuffer, WeightBuffer
from howdah.lib.accelerator.rtl.bursts import Bursts
from howdah.lib.accelerator.rtl.parts import Loops, delayed, fields


class Reader(wiring.Elaboratable):
    """It asks only for what it has room for, so it can take a word in every cycle."""

    def __init__(self, design: Design, inputs: InputBuffer, weights: WeightBuffer) -> None:
        self._design, self._inputs, self._weights = design, inputs, weights
        self.start, self.is_idle = Signal(), Signal()
        self.tiles_written = Signal(FIELDS["waits_for"])
        self.requests = Bursts()
        self.word, self.word_arrives = Signal(8 * design.p_num), Signal()
        self.tiles = stream.Signature(fields(*FIELDS)).create()

    def elaborate(self, platform: object) -> Module:
        m, tile, block = Module(), self.tiles.payload, self.requests.block
        inputs, weights = self._inputs, self._weights
        m.submodules.requests = self.requests
        m.submodules.arrivals = arrivals = Loops([block.planes, block.rows, block.columns], [0] * 3, Const(0))
        word, arrives, starts = delayed(m, self.word), Signal(), Signal()
        m.d.sync += [arrives.eq(self.word_arrives), starts.eq(0)]
        m.d.comb += [
            self.requests.start.eq(starts),
            arrivals.restart.eq(starts),
            arrivals.advance.eq(arrives),
            inputs.word.eq(word),
            inputs.ends_row.eq(arrivals.ends(2)),
            inputs.ends_plane.eq(arrivals.ends(1)),
            weights.word.eq(word),
        ]
        has_all = arrives & arrivals.ends()
        control_words = CONTROL_WORD.itemsize // self._design.p_num
        program_at, weights_at = Signal(ADDRESS), Signal(ADDRESS)
        groups_left, tiles_begun = Signal(COUNT), Signal.like(self.tiles_written)
        stored = Signal(8 * CONTROL_WORD.itemsize, reset_less=True)
        m.d.comb += tile.eq(Cat(stored[32 * n :][:bits] for n, bits in enumerate(FIELDS.values())))

        def ask(**sizes: object) -> None:
            m.d.sync += [block[name].eq(size) for name, size in ({"planes": 1, "rows": 1} | sizes).items()]
            m.d.sync += starts.eq(1)

        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.is_idle.eq(1)
                m.d.sync += [program_at.eq(0), tiles_begun.eq(0)]
                with m.If(self.start):
                    m.next = "ask for control"
            with m.State("ask for control"):
                ask(address=program_at, columns=control_words)
                m.d.sync += program_at.eq(program_at + control_words)
                m.next = "control"
            with m.State("control"):
                for place in range(control_words):
                    with m.If(arrivals.indices[2][: control_words.bit_length()] == place):
                        m.d.sync += stored.word_select(place, len(word)).eq(word)
                with m.If(has_all):
                    m.next = "announce"
            with m.State("announce"):
                m.d.comb += self.tiles.valid.eq(tile.groups != 0)
                m.d.sync += [groups_left.eq(tile.groups), weights_at.eq(tile.weights)]
                with m.If(tile.groups == 0):
                    m.next = "finish"
                with m.Elif(self.tiles.ready):
                    m.d.sync += tiles_begun.eq(tiles_begun + 1)
                    m.next = "ask for input"
            with (
                m.State("ask for input"),
                m.If((inputs.full_halves < 2) & (self.tiles_written >= tile.waits_for)),
            ):
                sides = ("planes", "plane_stride", "rows", "row_stride", "columns")
                ask(address=tile.input, **{name: tile[name] for name in sides})
                m.next = "input"
            with m.State("input"):
                m.d.comb += [inputs.storing.eq(arrives), inputs.filled.eq(has_all)]
                with m.If(has_all):
                    m.next = "ask for weights"
            with m.State("ask for weights"), m.If(weights.full_halves < 2):
                ask(address=weights_at, columns=tile.group_words)
                m.d.sync += [groups_left.eq(groups_left - 1), weights_at.eq(weights_at + tile.group_words)]
                m.next = "weights"
            with m.State("weights"):
                m.d.comb += [weights.storing.eq(arrives), weights.filled.eq(has_all)]
                with m.If(has_all & (groups_left == 0)):
                    m.next = "ask for control"
                with m.Elif(has_all):
                    m.next = "ask for weights"
            with m.State("finish"), m.If(self.tiles_written == tiles_begun):
                m.next = "idle"
        return m
