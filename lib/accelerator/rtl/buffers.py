"""The ping-pong buffers. The reader fills one half while the array empties the other."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory

from howdah.lib.accelerator.design import HEADER_WORDS, P_K, Design
from howdah.lib.accelerator.rtl.parts import chosen, delayed


class PingPong(wiring.Elaboratable):
    """Words arrive in order on `word` while `storing`. `filled` and `emptied` each hand one half over."""

    def __init__(self, design: Design, depth: int) -> None:
        self._design, self._depth = design, depth
        self.word, self.storing = Signal(8 * design.p_num), Signal()
        self.filled, self.emptied = Signal(), Signal()
        self.full_halves, self.address = Signal(2), Signal(range(depth))
        self._store_half, self._load_half = Signal(), Signal()

    def _hand_over(self, m: Module) -> None:
        m.d.sync += [
            self.full_halves.eq(self.full_halves + self.filled - self.emptied),
            self._store_half.eq(self._store_half ^ self.filled),
            self._load_half.eq(self._load_half ^ self.emptied),
        ]

    def _ram(self, m: Module, stores: Value, store_at: Value, load_at: Value) -> Value:
        """A word wide. What it loads comes a cycle later."""
        m.submodules += (ram := Memory(shape=len(self.word), depth=2 * self._depth, init=[]))
        store, load, bits = ram.write_port(), ram.read_port(), len(self.address)
        m.d.comb += [
            store.en.eq(self.storing & stores),
            store.addr.eq(Cat(store_at[:bits], self._store_half)),
            store.data.eq(self.word),
            load.addr.eq(Cat(load_at[:bits], self._load_half)),
        ]
        return load.data


class InputBuffer(PingPong):
    """Column c lies in bank c mod P_K, so that any P_K neighbours can be loaded at once.

    A load is at `address`, from the bank `turn` on. `taps` gives the channels of `slice` for each tap.
    """

    def __init__(self, design: Design) -> None:
        super().__init__(design, design.input_depth)
        self.ends_row, self.ends_plane = Signal(), Signal()  # said of `word`
        self.turn, self.slice = Signal(range(P_K)), Signal(range(design.slab_slices))
        self.taps = [Signal(8 * design.p_ch, name=f"tap{tap}", reset_less=True) for tap in range(P_K)]

    def elaborate(self, platform: object) -> Module:
        m, design = Module(), self._design
        self._hand_over(m)
        bank, slot, store_at = self._place_words(m)
        turn, part = delayed(m, self.turn), delayed(m, self.slice)
        banks = []
        for number in range(P_K):
            load_at = self.address + (self.turn > number)
            slab = Cat(
                self._ram(m, (bank == number) & (slot == each), store_at, load_at)
                for each in range(design.slab_planes)
            )
            slices = (slab.word_select(each, 8 * design.p_ch) for each in range(design.slab_slices))
            banks.append(chosen(slices, part))
        for number, tap in enumerate(self.taps):
            m.d.sync += tap.eq(chosen(banks[number:] + banks[:number], turn))
        return m

    def _place_words(self, m: Module) -> tuple[Any, Any, Any]:
        """The planes of a slab share their addresses, and each has its own slot."""
        bank, slot = Signal(range(P_K)), Signal(range(self._design.slab_planes))
        address, slab_start = Signal.like(self.address), Signal.like(self.address)
        with m.If(self.storing):
            wraps = self.ends_row | (bank == P_K - 1)
            m.d.sync += [bank.eq(Mux(wraps, 0, bank + 1)), address.eq(address + wraps)]
            with m.If(self.ends_plane & (slot == self._design.slab_planes - 1)):
                m.d.sync += [slot.eq(0), slab_start.eq(address + 1)]
            with m.Elif(self.ends_plane):
                m.d.sync += [slot.eq(slot + 1), address.eq(slab_start)]
        with m.If(self.filled):
            m.d.sync += [slot.eq(0), address.eq(0), slab_start.eq(0)]
        return bank, slot, address


class WeightBuffer(PingPong):
    """One group. `weights` has a word for each tap and channel of the step at `address`."""

    def __init__(self, design: Design) -> None:
        super().__init__(design, design.weight_depth)
        self.weights = [
            Signal.like(self.word, name="weights", reset_less=True) for _ in range(design.step_words)
        ]
        self.header = [Signal.like(self.word, name="header", reset_less=True) for _ in range(HEADER_WORDS)]

    def elaborate(self, platform: object) -> Module:
        m, count = Module(), HEADER_WORDS + self._design.step_words
        self._hand_over(m)
        place, step = Signal(range(count)), Signal.like(self.address)
        with m.If(self.filled):
            m.d.sync += [place.eq(0), step.eq(0)]
        with m.Elif(self.storing & (place == count - 1)):
            m.d.sync += [place.eq(HEADER_WORDS), step.eq(step + 1)]
        with m.Elif(self.storing):
            m.d.sync += place.eq(place + 1)
        for number, word in enumerate(self.header):
            halves = [Signal.like(word, name="header_half") for _ in range(2)]
            for half, held in enumerate(halves):
                with m.If(self.storing & (place == number) & (self._store_half == half)):
                    m.d.sync += held.eq(self.word)
            m.d.sync += word.eq(chosen(halves, self._load_half))
        for number, word in enumerate(self.weights, HEADER_WORDS):
            m.d.sync += word.eq(self._ram(m, place == number, step, self.address))
        return m
