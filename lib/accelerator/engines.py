"""Opens the engine that was asked for, in the process that will use it."""

from typing import Protocol

from howdah.lib.accelerator.maps import Words
from howdah.lib.accelerator.options import EngineOptions
from howdah.lib.accelerator.program import Program, compile_model
from howdah.lib.arrays import Floats
from howdah.lib.extras import require_extra
from howdah.lib.images.decoding import Pixels
from howdah.lib.integer.model import IntegerModel


class Machine(Protocol):
    program: Program
    device: str
    cycles: list[int]  # of each image so far, if it counts them

    def run(self, inputs: Words, wanted: range) -> Words: ...


def open_machine(model: IntegerModel, options: EngineOptions, threads: int) -> Machine | None:
    """None if this node has no OpenCL device."""
    require_engine(options.engine)
    program = compile_model(model, options.design)
    if options.engine == "rtl":
        from howdah.lib.accelerator.simulation import RtlMachine

        return RtlMachine(program, options.memory)
    from howdah.lib.accelerator.opencl import OpenclMachine, find_device

    device = find_device(threads)
    return OpenclMachine(program, device) if device else None


def require_engine(engine: str) -> None:
    require_extra({"opencl": "pyopencl", "rtl": "amaranth"}[engine], "accel", f"--engine {engine}")


def probabilities(machine: Machine, pixels: Pixels) -> Floats:
    program, last = machine.program, machine.program.plan.maps[-1]
    words = machine.run(program.input_words(pixels), range(last.address, last.end))
    return program.model.probabilities(program.integers(words))
