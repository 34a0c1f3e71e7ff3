"""Arrays on their way between tasks: they travel in files, and the shuffle carries their places."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from howdah.lib.storage import Location

FILE_BYTES = 8 << 20


class Block(NamedTuple):
    """JSON carries it as a list."""

    file: str
    offset: int
    length: int

    def read(self, folder: Location) -> bytes:
        return (folder / self.file).read(self.offset, self.length)


class BlockWriter:
    """A block can be read after `flush`. Files have new names, so two attempts at a task never meet."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._start_file()

    def add(self, arrays: Sequence[np.ndarray]) -> Block:
        block = Block(self._name, self._size, sum(each.nbytes for each in arrays))
        self._waiting += [np.ascontiguousarray(each).reshape(-1).view(np.uint8).data for each in arrays]
        self._size += block.length
        if self._size >= FILE_BYTES:
            self.flush()
        return block

    def flush(self) -> None:
        if self._waiting:
            # A cluster's job outlives a node, and needs replicas. A local one does not outlive a crash.
            (self._folder / self._name).write(*self._waiting, durable=not self._folder.is_local)
            self._start_file()

    def _start_file(self) -> None:
        self._name, self._size = f"blocks-{secrets.token_hex(8)}", 0
        self._waiting: list[memoryview] = []
