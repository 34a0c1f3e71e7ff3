"""Runs a program through the four kernels of kernels.cl."""

import os
import warnings
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from howdah.lib.accelerator.control import FIELDS, ControlWords, Pool, Rounding
from howdah.lib.accelerator.design import P_K, SUM_WORDS, Design, ceiling
from howdah.lib.accelerator.maps import Words
from howdah.lib.accelerator.program import Program
from howdah.lib.code_cache import cache_folder
from howdah.lib.errors import HowdahError

# Its caches need a home folder, and add nothing to those of the drivers.
os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
import pyopencl as cl

RUN = 8  # pixels that share one load of the weights; more would spill from a CPU's registers
MOST_LANES = 16  # of an OpenCL vector
BATCH_BYTES = 128 << 20  # in any one buffer; every device allows that much
# A fixed size, because PoCL compiles a kernel anew for each.
WORK_GROUP = {True: 1, False: 64}  # by whether the device is a CPU


class Launch(NamedTuple):
    """One stage. Work items and words are those of its largest tile."""

    tiles: slice
    read_items: int
    convolve_items: int
    output_items: int
    buffer_words: int
    convolved_words: int
    output_words: int


def find_device(threads: int | None = None) -> Any:
    """An accelerator or a GPU before a CPU, or None. The first call in a process fixes PoCL's threads."""
    if _first_user() != os.getpid():
        raise HowdahError(
            "OpenCL would hang in this forked process; start it with multiprocessing's `spawn`."
        )
    wanted = {"POCL_MAX_PTHREAD_COUNT": threads, "POCL_CACHE_DIR": cache_folder()}
    added = {name: str(value) for name, value in wanted.items() if value and name not in os.environ}
    os.environ.update(added)
    try:
        devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error:  # how a loader says that it has no driver, or a driver no device
        return None
    finally:
        for name in added:
            del os.environ[name]
    return min(devices, key=_is_cpu, default=None)


@cache
def _first_user() -> int:
    return os.getpid()


class OpenclMachine:
    def __init__(self, program: Program, device: Any) -> None:
        self.program, self.device = program, f"{device.name.strip()} ({device.platform.name})"
        plan = program.plan
        context, self._kernels = _built(device, plan.design.p_ch, plan.design.p_num)
        self._queue, self._group = cl.CommandQueue(context), WORK_GROUP[_is_cpu(device)]
        self._launches = [_launch(plan.control[tiles], tiles, plan.design) for tiles in plan.tiles]
        self._first_map = plan.maps[0].address
        self._map_words = plan.words - self._first_map
        sizes = self._bytes_an_image()
        self._batch = max(1, BATCH_BYTES // max(sizes))
        if max(*sizes, program.memory.nbytes) > device.max_mem_alloc_size:
            raise HowdahError(f"This net does not fit the memory of {self.device}; compress it first.")
        self._maps, self._buffer, self._convolved, self._pooled = (
            cl.Buffer(context, cl.mem_flags.READ_WRITE, self._batch * size) for size in sizes
        )
        self._constants = cl.Buffer(
            context,
            cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR,
            hostbuf=program.memory[: self._first_map],
        )
        self.cycles = list[int]()  # it counts none
        self._framed = 0  # how many images' maps have their borders

    def run(self, inputs: Words, wanted: range) -> Words:
        """For each image, the words of memory that are wanted, once the program has ended."""
        outputs = np.empty((len(inputs), len(wanted), inputs.shape[-1]), np.uint8)
        for start in range(0, len(inputs), self._batch):
            batch = inputs[start : start + self._batch]
            for image in range(self._framed, len(batch)):
                self._store(image, self.program.memory[self._first_map :])
            self._framed = max(self._framed, len(batch))
            for image, words in enumerate(batch):
                self._store(image, words)
            for launch in self._launches:
                self._run_stage(launch, len(batch))
            for image, words in enumerate(outputs[start : start + self._batch]):
                cl.enqueue_copy(self._queue, words, self._maps, src_offset=self._offset(image, wanted.start))
        return outputs

    def _run_stage(self, launch: Launch, images: int) -> None:
        maps = (self._maps, self._first_map, self._map_words)
        buffer, convolved = (self._buffer, launch.buffer_words), (self._convolved, launch.convolved_words)
        pooled = (self._pooled, launch.output_words)
        units: list[tuple[Any, ...]] = [
            ("read", launch.read_items, *maps, *buffer),
            ("convolve", launch.convolve_items, self._constants, *buffer, *convolved),
            ("pool", launch.output_items, *convolved, *pooled),
            ("write", launch.output_items, *pooled, *maps),
        ]
        for name, items, *arguments in units:
            size = (ceiling(items, self._group) * self._group, launch.tiles.stop - launch.tiles.start, images)
            values = (self._constants, launch.tiles.start, *arguments)
            typed = (np.uint32(each) if isinstance(each, int) else each for each in values)
            self._kernels[name](self._queue, size, (self._group, 1, 1), *typed)

    def _store(self, image: int, words: Words) -> None:
        cl.enqueue_copy(self._queue, self._maps, words, dst_offset=self._offset(image, self._first_map))

    def _offset(self, image: int, address: int) -> int:
        return (image * self._map_words + address - self._first_map) * self.program.plan.design.p_num

    def _bytes_an_image(self) -> list[int]:
        """Of the maps and the three FIFOs."""
        design = self.program.plan.design
        rooms = np.array(
            [np.multiply(each[-3:], each.tiles.stop - each.tiles.start) for each in self._launches]
        )
        words = [self._map_words, *rooms.max(axis=0).tolist()]
        widths = [design.p_num, 4 * design.slab_channels, design.p_num, design.p_num]
        return [count * width for count, width in zip(words, widths, strict=True)]


def _is_cpu(device: Any) -> bool:
    return bool(device.type & cl.device_type.CPU)


@cache
def _built(device: Any, p_ch: int, p_num: int) -> tuple[Any, dict[str, Any]]:
    """A context, and the kernels in it."""
    context = cl.Context([device])
    sizes = {"P_K": P_K, "P_CH": p_ch, "P_NUM": p_num, "RUN": RUN, "LANES": min(p_num, MOST_LANES)}
    numbers = sizes | {each.name: each.value for each in (*Pool, *Rounding)}
    source = f"typedef struct {{ uint {', '.join(FIELDS)}; }} Control;\n"
    source += files(__package__).joinpath("kernels.cl").read_text()
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        program = cl.Program(context, source).build([f"-D{name}={value}" for name, value in numbers.items()])
    return context, {
        name: cl.Kernel(program, f"{name}_tile") for name in ("read", "convolve", "pool", "write")
    }


def _launch(words: ControlWords, tiles: slice, design: Design) -> Launch:
    most = {name: int(words[name].max()) for name in FIELDS}
    pixels, output_rows = most["out_rows"] * most["out_columns"], most["groups"] * most["output_rows"]
    return Launch(
        tiles,
        read_items=most["planes"] * most["rows"],
        convolve_items=most["groups"] * ceiling(pixels, RUN) * ceiling(design.p_num, MOST_LANES),
        output_items=output_rows,
        buffer_words=(most["slabs"] * most["slab"] + 1) * P_K,  # the last chunk of taps may overhang
        convolved_words=most["groups"] * max(pixels, SUM_WORDS),
        output_words=output_rows * most["output_columns"],
    )
