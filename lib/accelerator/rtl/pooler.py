"""The third unit: passes words on, or pools them 2×2 through a line buffer, or over the whole map."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory

from howdah.lib.accelerator.control import Pool
from howdah.lib.accelerator.design import POOL_COLUMNS, Design
from howdah.lib.accelerator.rtl.convolver import result_layout
from howdah.lib.accelerator.rtl.mean import SUM_BITS, Mean
from howdah.lib.accelerator.rtl.parts import fields

POOLING = fields("pool", "mean_zeros", "mean_shift", "mean_divisor", "mean_signed")


class Pooler(wiring.Elaboratable):
    def __init__(self, design: Design) -> None:
        self._lanes = design.p_num
        self.tiles = stream.Signature(POOLING).create()
        self.results = stream.Signature(result_layout(design)).create()
        self.words = stream.Signature(8 * design.p_num).create()

    def elaborate(self, platform: object) -> Module:
        m, tile, words = Module(), Signal(POOLING), self.words
        # A register of its own, because a block RAM's output comes too late to be compared.
        result, holds, takes = Signal.like(self.results.payload), Signal(), Signal()
        m.d.comb += self.results.ready.eq(takes | ~holds)
        with m.If(self.results.ready):
            m.d.sync += [result.eq(self.results.payload), holds.eq(self.results.valid)]
        m.submodules.mean = mean = Mean(tile)
        totals = [Signal(SUM_BITS, name="total") for _ in range(self._lanes)]
        held, lanes_left = Signal.like(words.payload), Signal(range(self._lanes))
        m.d.comb += mean.total.eq(totals[0])
        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.tiles.ready.eq(1)
                m.d.sync += [tile.eq(self.tiles.payload), held.eq(0), lanes_left.eq(self._lanes - 1)]
                with m.If(self.tiles.valid):
                    m.next = "pool"
            with m.State("pool"):
                m.d.comb += takes.eq(holds & words.ready)
                with m.If(tile.pool == Pool.NONE):
                    m.d.comb += [words.payload.eq(result.word), words.valid.eq(holds)]
                with m.Elif(tile.pool == Pool.MAX):
                    self._pool_squares(m, result, takes, held)
                with m.Elif(takes & (tile.pool == Pool.GLOBAL_MAX)):
                    m.d.sync += held.eq(_larger(held, result.word))
                with m.Elif(takes):
                    m.d.sync += [
                        each.eq(each + result.word.word_select(n, 8)) for n, each in enumerate(totals)
                    ]
                with (
                    m.If(takes & result.ends_tile),
                    m.Switch(tile.pool),
                ):  # a global pool has one group a tile
                    for pool, state in {Pool.GLOBAL_MAX: "give", Pool.GLOBAL_MEAN: "divide"}.items():
                        with m.Case(pool):
                            m.next = state
                    with m.Default():
                        m.next = "idle"
            with m.State("divide"):  # the lanes file past one divider, and leave zeros behind
                m.d.comb += mean.start.eq(1)
                with m.If(mean.done):
                    m.d.sync += Cat(totals).eq(Cat(totals[1:]))
                    m.d.sync += [held.eq(Cat(held[8:], mean.stored)), lanes_left.eq(lanes_left - 1)]
                    with m.If(lanes_left == 0):
                        m.next = "give"
            with m.State("give"):
                m.d.comb += [words.payload.eq(held), words.valid.eq(1)]
                with m.If(words.ready):
                    m.next = "idle"
        return m

    def _pool_squares(self, m: Module, result: Any, takes: Value, left: Value) -> None:
        """Tiles have even sides. An even row leaves the maxima of its pairs in the line, for the odd one."""
        m.submodules.line = line = Memory(shape=len(left), depth=POOL_COLUMNS, init=[])
        store, load = line.write_port(), line.read_port()
        column, is_odd_row = Signal(range(2 * POOL_COLUMNS)), Signal()
        pair = _larger(left, result.word)
        m.d.comb += [
            load.addr.eq(column >> 1),  # loaded at a pair's first pixel, and used at its second
            store.addr.eq(column >> 1),
            store.data.eq(pair),
            store.en.eq(takes & column[0]),
            self.words.payload.eq(_larger(pair, load.data)),
            self.words.valid.eq(takes & column[0] & is_odd_row),
        ]
        with m.If(takes):
            m.d.sync += [left.eq(result.word), column.eq(Mux(result.ends_row, 0, column + 1))]
            m.d.sync += is_odd_row.eq(is_odd_row ^ result.ends_row)


def _larger(first: Value, second: Value) -> Value:
    pairs = ((first.word_select(n, 8), second.word_select(n, 8)) for n in range(len(first) // 8))
    return Cat(Mux(a > b, a, b) for a, b in pairs)
