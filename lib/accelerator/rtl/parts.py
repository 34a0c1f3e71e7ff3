"""Small parts that several units share."""

from collections.abc import Iterable, Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered

from howdah.lib.accelerator.control import FIELDS

QUEUED_TILES = 4


def fields(*names: str) -> data.StructLayout:
    """The part of the control word that a unit needs."""
    return data.StructLayout({name: FIELDS[name] for name in names})


def delayed(m: Module, value: Any) -> Any:
    """By a cycle. The register has no reset: only flags that say what is valid need one."""
    later = Signal(value.shape(), reset_less=True)
    m.d.sync += later.eq(value)
    return later


def chosen(options: Iterable[Any], index: Value) -> Value:
    values = list(map(Value.cast, options))
    result = values[0]
    for number, value in enumerate(values[1:], 1):
        result = Mux(index == number, value, result)
    return result


def queued(m: Module, source: stream.Interface, sink: stream.Interface, depth: int) -> Value:
    """Join two streams by a FIFO, and return its level."""
    m.submodules += (fifo := SyncFIFOBuffered(width=len(Value.cast(source.payload)), depth=depth))
    m.d.comb += [fifo.w_data.eq(source.payload), fifo.w_en.eq(source.valid), source.ready.eq(fifo.w_rdy)]
    m.d.comb += [sink.payload.eq(fifo.r_data), sink.valid.eq(fifo.r_rdy), fifo.r_en.eq(sink.ready)]
    return fifo.level


class Loops(wiring.Elaboratable):
    """Nested loops, outermost first, and the address Σ index · stride + origin. It needs no multiplier.

    `restart` reads the counts. `advance` goes to the next innermost turn.
    """

    def __init__(self, counts: Sequence[Value], strides: Sequence[Any], origin: Value) -> None:
        self._counts, self._strides, self._origin = counts, strides, origin
        self.restart, self.advance = Signal(), Signal()
        self.indices = [Signal(len(count), reset_less=True) for count in counts]
        self._are_last = [Signal(reset_less=True) for _ in counts]
        self._addresses = [
            Signal(len(origin), reset_less=True) for _ in counts
        ]  # where each one's turn began
        self.address = self._addresses[-1]

    def ends(self, level: int = 0) -> Value:
        """Whether this is the last turn of that loop, and of all those inside it."""
        return Cat(self._are_last[level:]).all() if self._are_last[level:] else Const(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for level, (count, stride) in enumerate(zip(self._counts, self._strides, strict=True)):
            index, is_last = self.indices[level], self._are_last[level]
            turns = self.advance & self.ends(level + 1)
            with m.If(self.restart | turns & is_last):
                m.d.sync += [index.eq(0), is_last.eq(count == 1)]
            with m.Elif(turns):
                m.d.sync += [index.eq(index + 1), is_last.eq(index + 2 == count)]
                m.d.sync += [each.eq(self._addresses[level] + stride) for each in self._addresses[level:]]
        with m.If(self.restart):
            m.d.sync += [each.eq(self._origin) for each in self._addresses]
        return m
