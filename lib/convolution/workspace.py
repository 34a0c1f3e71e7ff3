"""Threads, and memory that is used again: touching fresh pages can cost as much as the arithmetic.

Between kernels, large sums and fills go through NumPy. PyTorch's would wake its OpenMP threads,
which then spin on the cores that ours need.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

CACHE_LINE = 64
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4

Part = TypeVar("Part")
_buffers = threading.local()


def scratch(name: str, size: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """At least `size` elements, this thread's own, until it next asks for `name`. They start as zeros."""
    memory = vars(_buffers).setdefault(name, {})  # one buffer, seen as each dtype
    if not memory or memory[dtype].numel() < size:
        aligned = aligned_zeros(size, dtype)
        memory.update({each: aligned.view(each) for each in (torch.float32, torch.bfloat16)})
    return memory[dtype]


def aligned_zeros(size: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """At least `size` elements, in whole cache lines."""
    raw = np.zeros(round_up(size * dtype.itemsize, CACHE_LINE) + CACHE_LINE, np.uint8)  # on huge pages
    start = -raw.ctypes.data % CACHE_LINE
    return torch.from_numpy(raw[start : start - CACHE_LINE]).view(dtype)


@cache
def keep_freed_memory() -> None:
    """Stop glibc from returning each freed tensor to the system, only to fault it in again a step later."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def split(size: int, parts: int, multiple: int = 1) -> list[slice]:
    """Cut range(size) into at most `parts` nearly equal slices, at multiples of `multiple`."""
    units = -(-size // multiple)
    cuts = [min(units * part // parts * multiple, size) for part in range(parts + 1)]
    return [slice(start, stop) for start, stop in pairwise(cuts) if start < stop]


def in_parallel(work: Callable[[Part], None], parts: Sequence[Part]) -> None:
    """Do each part on a thread of its own. There are no more parts than PyTorch has threads."""
    others = [_pool(os.getpid(), torch.get_num_threads() - 1).submit(work, part) for part in parts[1:]]
    try:
        if parts:
            work(parts[0])
    finally:
        for other in others:
            other.result()


@cache
def _pool(_process: int, threads: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so it gets a pool of its own."""
    return ThreadPoolExecutor(threads, "howdah-kernel")
