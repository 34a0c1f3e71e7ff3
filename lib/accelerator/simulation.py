"""The files of the test bench, and running them under Verilator."""

import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash
from filelock import FileLock

from howdah.lib.accelerator.cycles import predicted_cycles
from howdah.lib.accelerator.design import MOST_OPEN_BURSTS, Design, Memory, power_of_two
from howdah.lib.accelerator.maps import Words
from howdah.lib.accelerator.program import Program
from howdah.lib.code_cache import cache_folder, source_digest
from howdah.lib.cpu import usable_cores
from howdah.lib.errors import HowdahError

LEAST_MEMORY_WORDS = 1 << 20  # so that most models share one simulator
WORD_COST = 65536  # as in bench.v
PATIENCE = 50  # times the predicted cycles, to allow for stalls
BUILD = "verilator --binary -Wno-lint -Wno-fatal --top-module bench bench.v accelerator.v"
TUNING = ["-O3", "--x-assign", "fast", "--x-initial", "fast", "-MAKEFLAGS", "OPT_FAST=-O1"]


class Stalls(NamedTuple):
    """The share of the time for which each of the bus's five channels stalls, at random."""

    share: float = 0
    seed: int = 0


class RtlMachine:
    def __init__(self, program: Program, memory: Memory, stalls: Stalls = Stalls()) -> None:  # noqa: B008
        self.program, self.device = program, "RTL under Verilator"
        self.cycles = list[int]()  # of each image so far
        self._memory, self._stalls = memory, stalls
        self._simulator = simulator(program.plan.design, memory_words(program))

    def run(self, inputs: Words, wanted: range) -> Words:
        """For each image, the words of memory that are wanted, once the program has ended."""
        with tempfile.TemporaryDirectory(prefix="howdah-rtl-") as folder:
            for name, text in run_files(self.program, inputs, wanted, self._memory, self._stalls).items():
                Path(folder, name).write_text(text)
            ended = subprocess.run([self._simulator], cwd=folder, capture_output=True, text=True)
            if ended.returncode:
                raise RuntimeError(f"The simulation failed: {ended.stdout[-500:]}{ended.stderr[-500:]}")
            self.cycles += map(int, re.findall(r"^cycles (\d+)$", ended.stdout, re.MULTILINE))
            stored = bytes.fromhex(Path(folder, "output.hex").read_text())
        return np.frombuffer(stored, np.uint8).reshape(len(inputs), len(wanted), -1)[..., ::-1]


def memory_words(program: Program) -> int:
    return max(LEAST_MEMORY_WORDS, power_of_two(program.plan.words))


def source_files(design: Design, words: int) -> dict[str, str]:
    from howdah.lib.accelerator.rtl.top import verilog_of  # a cached simulator needs no Amaranth

    sizes = {"WORD_BYTES": design.p_num, "MEMORY_WORDS": words, "OPEN_BURSTS": MOST_OPEN_BURSTS}
    definitions = "".join(f"`define {name} {value}\n" for name, value in sizes.items())
    bench = files(__package__).joinpath("rtl", "bench.v").read_text()
    return {"accelerator.v": verilog_of(design), "bench.v": f"{definitions}\n{bench}"}


def run_files(
    program: Program, inputs: Words, wanted: range, memory: Memory, stalls: Stalls
) -> dict[str, str]:
    plan = program.plan
    settings = {
        "images": len(inputs),
        "the input's address, in words": plan.maps[0].address,
        "its words": plan.maps[0].words,
        "the output's address": wanted.start,
        "its length": len(wanted),
        "words in memory.hex": plan.words,
        "latency, in cycles": memory.latency,
        f"words moved in {WORD_COST} cycles": round(WORD_COST * memory.words_per_cycle(plan.design)),
        "stalls in 256 cycles": round(256 * stalls.share),
        "their seed": stalls.seed,
        "cycles / 1024 after which it has hung": 1 + PATIENCE * predicted_cycles(plan, memory) // 1024,
        "memory's answers: BRESP and RRESP, a digit each": 0,
    }
    return {
        "settings.hex": "".join(f"{value:08x} // {meaning}\n" for meaning, value in settings.items()),
        "memory.hex": as_hex(program.memory),
        "input.hex": as_hex(inputs),
    }


def as_hex(words: Words) -> str:
    """A word to a line, with its first lane in the lowest byte."""
    return words[..., ::-1].tobytes().hex("\n", words.shape[-1]) + "\n"


@cache
def simulator(design: Design, words: int) -> Path:
    """Built once for each user on each machine."""
    here = Path(__file__).parent
    bench = (here / "rtl" / "bench.v").read_text()
    identity = f"{design} {words} {source_digest(here)} {source_digest(here / 'rtl')} {bench}"
    folder = cache_folder() or Path(tempfile.mkdtemp(prefix="howdah-rtl-"))
    program = folder / f"simulator_{xxhash.xxh3_64_hexdigest(identity.encode())}"
    with FileLock(f"{program}.lock"):
        if not program.exists():
            _build(source_files(design, words), program)
    return program


def _build(sources: dict[str, str], program: Path) -> None:
    if missing := [tool for tool in ("verilator", "make", "g++") if not shutil.which(tool)]:
        raise HowdahError(
            f"--engine rtl needs {', '.join(missing)}; on Debian, run `apt install verilator make g++`."
        )
    with tempfile.TemporaryDirectory(
        prefix="howdah-rtl-"
    ) as folder:  # make cannot work in a path with spaces
        for name, text in sources.items():
            Path(folder, name).write_text(text)
        command = [*BUILD.split(), *TUNING, "-j", str(usable_cores())]
        ended = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if ended.returncode:
            raise HowdahError(f"Verilator, which must be version 5 or later, failed: {ended.stderr[-1000:]}")
        draft = shutil.copy(Path(folder, "obj_dir", "Vbench"), f"{program}.{os.getpid()}")
        Path(draft).rename(program)
