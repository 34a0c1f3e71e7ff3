"""How many cycles a program takes. It follows the units' rules, a group of kernels at a time."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from howdah.lib.accelerator.control import CONTROL_WORD, FIELDS, Pool
from howdah.lib.accelerator.design import FIFO_WORDS, MOST_BURST, MOST_OPEN_BURSTS, Memory
from howdah.lib.accelerator.plan import Plan
from howdah.lib.accelerator.timing import MEAN_CYCLES, pipeline_cycles

# Counted from the state machines in rtl/.
BURST_CYCLES = 3  # to cut one
READ_CYCLES = 7  # around a transfer: asking, cutting its first burst, and the registers on the way back
WRITE_GAP = 3  # between one written burst and the next
FIFO_CYCLES = 6  # through both FIFOs and the pool


class _Writing(NamedTuple):
    start: float
    end: float
    busy: float  # the cycles of that span for which memory has no time to read


def predicted_cycles(plan: Plan, memory: Memory) -> int:
    """For one image, from `start` until `busy` falls."""
    return round(_Timeline(plan, memory).run())


@dataclass
class _Timeline:
    plan: Plan
    memory: Memory

    def __post_init__(self) -> None:
        self.rate = self.memory.words_per_cycle(self.plan.design)
        self.reader = self.array = self.pool = self.writer = 0.0  # when each is next free
        self.writings = deque[_Writing]()

    def run(self) -> float:
        control_words = CONTROL_WORD.itemsize // self.plan.design.p_num
        # When each half of a buffer is free again, and when each tile is in memory.
        inputs, weights, written = deque([0.0, 0.0]), deque([0.0, 0.0]), [0.0]
        for values in self.plan.control.tolist():
            tile = dict(zip(FIELDS, values, strict=True))
            self._read(0, 1, control_words)
            ready = max(inputs.popleft(), written[tile["waits_for"]])
            self._read(ready, tile["planes"] * tile["rows"], tile["columns"])
            for _ in range(tile["groups"]):
                self._read(weights.popleft(), 1, tile["group_words"])
                self._convolve(tile)
                weights.append(self.array)
            inputs.append(self.array)
            written.append(self.writer + self.memory.latency + 2)
        self._read(0, 1, control_words)
        return max(self.reader, written[-1])

    def _read(self, ready: float, runs: int, length: int) -> None:
        """Words come as fast as bursts are cut and answered, and as the writes leave bandwidth."""
        start = max(self.reader, ready) + READ_CYCLES + self.memory.latency
        bursts = runs * _bursts(length)
        paced = max(BURST_CYCLES * (bursts - 1), (bursts - 1) // MOST_OPEN_BURSTS * (self.memory.latency + 3))
        while self.writings and self.writings[0].end <= start:
            self.writings.popleft()
        now, left = start, runs * length / self.rate
        for writing in self.writings:
            if now + left <= writing.start:
                break
            left, now = left - max(writing.start - now, 0), max(now, writing.start)
            spare = 1 - writing.busy / (writing.end - writing.start)
            if left <= spare * (writing.end - now):
                left /= spare
                break
            left, now = left - spare * (writing.end - now), writing.end
        self.reader = max(now + left, start + paced)

    def _convolve(self, tile: dict[str, int]) -> None:
        """One group: through the array and the pool, to memory."""
        design, start = self.plan.design, max(self.array, self.reader) + 1
        steps = tile["slabs"] * tile["slices"] * tile["kernel_rows"] * tile["chunks"]
        walk = tile["out_rows"] * tile["out_columns"] * steps
        self.array = start + walk + pipeline_cycles(design)
        self.pool = max(self.pool + tile["out_rows"] * tile["out_columns"], self.array + FIFO_CYCLES)
        if tile["pool"] == Pool.GLOBAL_MEAN:
            self.pool += design.p_num * MEAN_CYCLES

        rows, length = tile["output_rows"], tile["output_columns"]
        words, bursts = rows * length, rows * _bursts(length)
        each = max(words / bursts / self.rate, words / bursts + WRITE_GAP)
        first = max(self.writer, self.pool - walk * (1 - 1 / bursts))  # a burst waits for all its words
        self.writer = max(first + bursts * each, self.pool + each)
        self.writings.append(_Writing(first, self.writer, min(words / self.rate, self.writer - first)))
        # The array can run ahead of memory only by what the FIFOs hold.
        held = FIFO_WORDS + (FIFO_WORDS - pipeline_cycles(design)) / (4 if tile["pool"] == Pool.MAX else 1)
        self.array = max(self.array, self.writer - held * bursts / words * each)


def _bursts(length: int) -> float:
    """For a run of words that starts anywhere, on average."""
    return 1 + (length - 1) / MOST_BURST
