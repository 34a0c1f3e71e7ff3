"""The whole accelerator, behind one AXI4 manager port."""

from typing import Any

from amaranth import Cat, Module
from amaranth.back import verilog
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from howdah.lib.accelerator.design import FIFO_WORDS, Design
from howdah.lib.accelerator.rtl.buffers import InputBuffer, WeightBuffer
from howdah.lib.accelerator.rtl.convolver import Convolver
from howdah.lib.accelerator.rtl.parts import QUEUED_TILES, queued
from howdah.lib.accelerator.rtl.pooler import Pooler
from howdah.lib.accelerator.rtl.reader import Reader
from howdah.lib.accelerator.rtl.writer import Writer

PAGE_BITS = 12
INCREMENTING = 1  # AXI's kind of burst


class Accelerator(wiring.Component):
    """A pulse on `start` runs the program in the memory image at `base`, which is a multiple of 4 KiB.

    `busy` falls when memory has acknowledged the last write. `error` tells of any bus error since `start`.
    """

    def __init__(self, design: Design) -> None:
        self._design = design
        request = {
            "addr": Out(32),
            "len": Out(8),
            "size": Out(3),
            "burst": Out(2),
            "prot": Out(3),  # left at 0: unprivileged data
            "valid": Out(1),
            "ready": In(1),
        }
        word = 8 * design.p_num
        channels = {
            "ar": request,
            "aw": request,
            "r": {"data": In(word), "resp": In(2), "last": In(1), "valid": In(1), "ready": Out(1)},
            "w": {
                "data": Out(word),
                "strb": Out(design.p_num),
                "last": Out(1),
                "valid": Out(1),
                "ready": In(1),
            },
            "b": {"resp": In(2), "valid": In(1), "ready": Out(1)},
        }
        bus = {
            f"m_axi_{channel}{name}": port
            for channel, ports in channels.items()
            for name, port in ports.items()
        }
        super().__init__({"start": In(1), "base": In(32), "busy": Out(1), "error": Out(1), **bus})

    def elaborate(self, platform: object) -> Module:
        m, design = Module(), self._design
        m.submodules.inputs = inputs = InputBuffer(design)
        m.submodules.weights = weights = WeightBuffer(design)
        m.submodules.reader = reader = Reader(design, inputs, weights)
        m.submodules.convolver = convolver = Convolver(design, inputs, weights)
        m.submodules.pooler = pooler = Pooler(design)
        m.submodules.writer = writer = Writer(design)
        _announce(m, reader.tiles, [convolver.tiles, pooler.tiles, writer.tiles])
        m.d.comb += [
            convolver.fifo_level.eq(queued(m, convolver.results, pooler.results, FIFO_WORDS)),
            writer.fifo_level.eq(queued(m, pooler.words, writer.words, FIFO_WORDS)),
            reader.tiles_written.eq(writer.tiles_written),
            writer.restart.eq(reader.is_idle),
            reader.start.eq(self.start),
            self.busy.eq(~reader.is_idle),
        ]
        self._join_bus(m, reader, writer)
        return m

    def _join_bus(self, m: Module, reader: Reader, writer: Writer) -> None:
        size = self._design.p_num.bit_length() - 1

        def port(name: str) -> Any:
            return getattr(self, f"m_axi_{name}")

        for channel, requests in {"ar": reader.requests.bursts, "aw": writer.requests}.items():
            offset = requests.payload.address << size
            m.d.comb += [
                port(f"{channel}addr").eq(
                    Cat(offset[:PAGE_BITS], offset[PAGE_BITS:] + self.base[PAGE_BITS:])
                ),
                port(f"{channel}len").eq(requests.payload.words - 1),
                port(f"{channel}size").eq(size),
                port(f"{channel}burst").eq(INCREMENTING),
                port(f"{channel}valid").eq(requests.valid),
                requests.ready.eq(port(f"{channel}ready")),
            ]
        m.d.comb += [
            reader.word.eq(port("rdata")),
            reader.word_arrives.eq(port("rvalid")),
            port("rready").eq(1),
            port("wdata").eq(writer.beats.payload),
            port("wstrb").eq(-1),
            port("wlast").eq(writer.is_last_beat),
            port("wvalid").eq(writer.beats.valid),
            writer.beats.ready.eq(port("wready")),
            writer.acknowledged.eq(port("bvalid")),
            port("bready").eq(1),
        ]
        with m.If(self.start & reader.is_idle):
            m.d.sync += self.error.eq(0)
        with m.Elif(port("rvalid") & port("rresp")[1] | port("bvalid") & port("bresp")[1]):
            m.d.sync += self.error.eq(1)


def _announce(m: Module, tiles: Any, units: list[Any]) -> None:
    """Each unit gets its own fields through its own FIFO, since each works on a different tile."""
    branches = [stream.Signature(unit.payload.shape()).create() for unit in units]
    m.d.comb += tiles.ready.eq(Cat(branch.ready for branch in branches).all())
    for branch, unit in zip(branches, units, strict=True):
        m.d.comb += [branch.payload[name].eq(tiles.payload[name]) for name, _ in branch.payload.shape()]
        m.d.comb += branch.valid.eq(tiles.valid & tiles.ready)
        queued(m, branch, unit, QUEUED_TILES)


def verilog_of(design: Design) -> str:
    """Without the places of our source files, which differ between machines."""
    return verilog.convert(Accelerator(design), name="accelerator", emit_src=False)
