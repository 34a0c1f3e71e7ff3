"""What a user may choose about the accelerator."""

from dataclasses import dataclass

from howdah.lib.accelerator.design import Design, Memory
from howdah.lib.accelerator.fpgas import FPGAS
from howdah.lib.errors import HowdahError
from howdah.lib.options import Options, option

P_NUMS = (4, 8, 16, 32, 64, 128)  # AXI's widths, in bytes
MOST_P_CH = 128
LEAST_WEIGHT_DEPTH = 256  # a block RAM is 512 deep at its widest, so less would save nothing
ACCELERATORS = ("opencl", "rtl")


def fit_together(p_ch: int, p_num: int) -> bool:
    return max(p_ch, p_num) % min(p_ch, p_num) == 0


@dataclass(frozen=True, kw_only=True)
class DesignOptions(Options):
    p_ch: int = option(32, "The input channels that the array takes at once.", least=1, most=MOST_P_CH)
    p_num: int = option(16, "The kernels that it applies at once, and the bus's width in bytes.")
    input_depth: int = option(
        1024, "Each half of the input buffer holds 3 times so many pixels, at least.", least=16, most=32768
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.p_num not in P_NUMS:
            raise HowdahError(f"--p-num must be one of {', '.join(map(str, P_NUMS))}, not {self.p_num}.")
        if not fit_together(self.p_ch, self.p_num):
            raise HowdahError(
                f"--p-ch must be a multiple or a divisor of --p-num, {self.p_num}; not {self.p_ch}."
            )

    @property
    def design(self) -> Design:
        return Design(self.p_ch, self.p_num, self.input_depth, LEAST_WEIGHT_DEPTH)


@dataclass(frozen=True, kw_only=True)
class MemoryOptions(Options):
    bandwidth: float = option(
        16.0, "The bytes that memory moves in a cycle, read and written together.", least=0.25, most=4096
    )
    latency: int = option(60, "The cycles that memory takes to answer.", least=1, most=10_000)

    @property
    def memory(self) -> Memory:
        return Memory(self.bandwidth, self.latency)


@dataclass(frozen=True, kw_only=True)
class AcceleratorChoice(Options):
    engine: str = option("opencl", "The OpenCL kernels, or the RTL under Verilator.", choices=ACCELERATORS)


@dataclass(frozen=True, kw_only=True)
class EngineOptions(DesignOptions, MemoryOptions):
    engine: str = option(
        "cpu", "What runs an int8 model. All give the same answers.", choices=("cpu", *ACCELERATORS)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        unused = {"cpu": self.given(), "opencl": ["--bandwidth", "--latency"]}.get(self.engine, [])
        for flag in (flag for flag in self.given() if flag in unused):
            raise HowdahError(
                f"{flag} has no effect on --engine {self.engine}; leave it out, or use --engine rtl."
            )


@dataclass(frozen=True, kw_only=True)
class FpgaOptions(MemoryOptions):
    fpga: str = option("arria10-gx1150", "The device to fit.", choices=tuple(FPGAS))
    multipliers: int | None = option(
        None, "Use at most so many. Default: all the device's.", least=1, most=10**6
    )
    ram_blocks: int | None = option(
        None, "Use at most so many. Default: all the device's.", least=1, most=10**6
    )
    clock: float | None = option(
        None, "In MHz, to turn cycles into time. Default: the device's.", least=1, most=2000
    )
