"""Let a task work on several things at once. Arrow and NumPy do most of it outside the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")


def mapped(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Like `map`, but it takes items only a little ahead of their results."""
    _reuse_freed_arrays()
    if threads == 1:
        yield from map(function, items)
        return
    waiting = deque[Future[Result]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)


def _reuse_freed_arrays() -> None:
    """glibc faults each large array in anew, until it has seen a larger one freed."""
    np.empty(16 << 20, np.uint8)
