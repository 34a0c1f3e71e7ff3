"""The second unit: walks a tile once for each group of kernels, a step of the array in every cycle."""

from itertools import pairwise
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring

from howdah.lib.accelerator.control import COUNT, Rounding
from howdah.lib.accelerator.design import FIFO_WORDS, P_K, SUM_WORDS, Design
from howdah.lib.accelerator.rtl.buffers import InputBuffer, WeightBuffer
from howdah.lib.accelerator.rtl.lane import Lane
from howdah.lib.accelerator.rtl.parts import Loops, chosen, fields
from howdah.lib.accelerator.timing import cycles_to_sum, pipeline_cycles

LOOPS = ("out_rows", "out_columns", "slabs", "slices", "kernel_rows", "chunks")
CONVOLUTION = fields(*LOOPS, "groups", "pitch", "slab", "row_step", "column_step", "column_turn", "rounding")
_STEP = data.StructLayout({"is_valid": 1, "is_first": 1, "ends_pixel": 1, "ends_row": 1, "ends_group": 1})


def result_layout(design: Design) -> data.StructLayout:
    return data.StructLayout({"word": 8 * design.p_num, "ends_row": 1, "ends_group": 1, "ends_tile": 1})


class Convolver(wiring.Elaboratable):
    """The pipeline never stalls: a step enters only while the FIFO has room for all that is in flight.

    It runs dry between groups, so that a group's biases and shifts need not travel along it.
    """

    def __init__(self, design: Design, inputs: InputBuffer, weights: WeightBuffer) -> None:
        self._design, self._inputs, self._weights = design, inputs, weights
        self.tiles = stream.Signature(CONVOLUTION).create()
        self.results = stream.Signature(result_layout(design)).create()
        self.fifo_level = Signal(range(FIFO_WORDS + 1))

    def elaborate(self, platform: object) -> Module:
        m, result = Module(), self.results.payload
        tile = Signal(CONVOLUTION)
        loops, steps = self._walk(m, tile)
        groups_left, has_room = Signal(COUNT), Signal()
        m.d.sync += has_room.eq(self.fifo_level < FIFO_WORDS - pipeline_cycles(self._design) - SUM_WORDS)
        ends_group = self._emit(m, tile, self._lanes(m, tile, steps), steps)
        m.d.comb += [result.ends_group.eq(ends_group), result.ends_tile.eq(ends_group & (groups_left == 0))]
        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.tiles.ready.eq(1)
                m.d.sync += [tile.eq(self.tiles.payload), groups_left.eq(self.tiles.payload.groups)]
                with m.If(self.tiles.valid):
                    m.next = "wait"
            with m.State("wait"):  # for weights; the input came before them
                m.d.comb += loops.restart.eq(1)
                with m.If(self._weights.full_halves != 0):
                    m.d.sync += groups_left.eq(groups_left - 1)
                    m.next = "walk"
            with m.State("walk"):
                m.d.comb += loops.advance.eq(has_room)
                with m.If(has_room & loops.ends()):
                    m.next = "drain"
            with m.State("drain"), m.If(self.results.valid & result.ends_group):
                m.d.comb += [self._weights.emptied.eq(1), self._inputs.emptied.eq(result.ends_tile)]
                with m.If(result.ends_tile):
                    m.next = "idle"
                with m.Else():
                    m.next = "wait"
        return m

    def _walk(self, m: Module, tile: Any) -> tuple[Loops, list[Any]]:
        """Drive the buffers' addresses. Returns the loops, and the step's flags after 0, 1, … cycles."""
        inputs, weights = self._inputs, self._weights
        turn, step = Signal.like(inputs.turn), Signal.like(weights.address)
        turned = turn + tile.column_turn
        strides = [tile.row_step, tile.column_step + (turned >= P_K), tile.slab, 0, tile.pitch, 1]
        origin = Const(0, len(inputs.address))
        m.submodules.loops = loops = Loops([tile[name] for name in LOOPS], strides, origin)
        ends_pixel, ends_row = loops.ends(2), loops.ends(1)
        with m.If(loops.restart | loops.advance & ends_row):
            m.d.sync += [step.eq(0), turn.eq(0)]
        with m.Elif(loops.advance & ends_pixel):
            m.d.sync += [step.eq(0), turn.eq(Mux(turned >= P_K, turned - P_K, turned))]
        with m.Elif(loops.advance):
            m.d.sync += step.eq(step + 1)
        m.d.comb += [
            inputs.address.eq(loops.address),
            inputs.turn.eq(turn),
            inputs.slice.eq(loops.indices[LOOPS.index("slices")]),
            weights.address.eq(step),
        ]
        steps = [Signal(_STEP, name="step") for _ in range(pipeline_cycles(self._design) + 1)]
        m.d.comb += steps[0].eq(
            Cat(loops.advance, step == 0, loops.advance & ends_pixel, ends_row, loops.ends())
        )
        m.d.sync += [later.eq(earlier) for earlier, later in pairwise(steps)]
        return loops, steps

    def _lanes(self, m: Module, tile: Any, steps: list[Any]) -> list[Lane]:
        lanes = [Lane(self._design) for _ in range(self._design.p_num)]
        summed = steps[cycles_to_sum(self._design)]
        pixels = [tap.word_select(each, 8) for tap in self._inputs.taps for each in range(self._design.p_ch)]
        for number, lane in enumerate(lanes):
            m.submodules[f"lane{number}"] = lane
            *bias, shift = (word.word_select(number, 8) for word in self._weights.header)
            weights = [word.word_select(number, 8) for word in self._weights.weights]
            m.d.comb += [
                *(
                    port.eq(value)
                    for port, value in zip(lane.pixels + lane.weights, pixels + weights, strict=True)
                ),
                lane.adding.eq(summed.is_valid),
                lane.is_first.eq(summed.is_first),
                lane.bias.eq(Cat(bias)),
                lane.shift.eq(shift),
                lane.rounding.eq(tile.rounding),
            ]
        return lanes

    def _emit(self, m: Module, tile: Any, lanes: list[Lane], steps: list[Any]) -> Any:
        """Returns whether the word ends its group.

        Only a dense layer keeps its sums. They stay in the lanes while they leave, byte by byte.
        """
        result = self.results.payload
        step, keeps_sums, leaving = steps[-1], tile.rounding == Rounding.SUMS, Signal(SUM_WORDS)
        m.d.sync += leaving.eq(Cat(steps[-2].ends_pixel & keeps_sums, leaving))
        with m.If(keeps_sums):
            words = (Cat(lane.total.word_select(byte, 8) for lane in lanes) for byte in range(SUM_WORDS))
            byte = Cat(leaving[1] | leaving[3], leaving[2] | leaving[3])
            m.d.comb += [
                result.word.eq(chosen(words, byte)),
                self.results.valid.eq(leaving.any()),
            ]
        with m.Else():
            m.d.comb += [
                result.word.eq(Cat(lane.stored for lane in lanes)),
                result.ends_row.eq(step.ends_row),
                self.results.valid.eq(step.ends_pixel),
            ]
        return Mux(keeps_sums, leaving[-1], step.ends_group)
