"""What the parts of `screen` agree on: the plan, and the files that pass between them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from howdah.lib.arrays import Floats, Integers
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.screening.fci import MOST_BLOCKS_IN_MEMORY, Mask
from howdah.lib.screening.options import ScreenOptions
from howdah.lib.screening.quadtree import Keys
from howdah.lib.storage import Location

DUPLICATES_FILE = "duplicates.jsonl"
PAIRS_FOLDER = "pairs"
KEPT_FILE = "kept"  # a bit for each block of each training image; none is set in a dropped one
FINGERPRINT = np.dtype([("hash", "V16"), ("number", ">i8")])  # big-endian, so that the bytes sort
IMAGE = np.dtype([("number", "<i8"), ("peak", "<f4")])
MOMENT_BYTES = 8
SHOWN_CLASSES = 10
_LADDER = 4, 1 / 3, 1 / 10, 1 / 40  # times 1/ε − 1


@dataclass(frozen=True)
class ScreenPlan:
    data: str  # a plain data set
    work: str
    options: ScreenOptions  # settled
    most_blocks: int = MOST_BLOCKS_IN_MEMORY

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {"options": ScreenOptions(**value["options"])}
        return cls(**value | parts)

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset.open(Location.parse(self.data))

    @cached_property
    def folder(self) -> Location:
        return Location.parse(self.work)

    @property
    def blocks(self) -> int:
        """In one image."""
        return self.options.blocks_in(self.dataset.preparation)

    @property
    def mask_bytes(self) -> int:
        return -(-self.blocks // 8)

    @cached_property
    def shown_labels(self) -> list[int]:
        """The classes on the contact sheet, evenly spread."""
        trained = np.flatnonzero(self.dataset.class_counts["train"])
        return trained[np.unique(np.linspace(0, len(trained) - 1, SHOWN_CLASSES).astype(int))].tolist()

    @property
    def ladder(self) -> list[float]:
        """The values of ε that the contact sheet compares, the chosen one among them."""
        gap = max(1 / self.options.epsilon - 1, 1e-6)
        others = (round(1 - float(f"{1 - 1 / (1 + gap * times):.2g}"), 12) for times in _LADDER)
        return sorted({self.options.epsilon, *filter(None, others)})

    def unpacked(self, bits: NDArray[np.uint8]) -> Mask:
        return np.unpackbits(bits, axis=-1, count=self.blocks).view(bool)


class Segment(NamedTuple):
    """Some images of one class in a mapper's file: an `IMAGE` for each, then their float32 moments."""

    first: int  # the least number
    file: str
    offset: int
    images: int
    edged_blocks: int


class StoredBlocks:
    """A class's moments in the order of its images, read from the store a slice at a time."""

    def __init__(self, segments: Iterable[Segment], plan: ScreenPlan) -> None:
        self.segments, self._plan = sorted(segments), plan

    def __len__(self) -> int:
        return sum(segment.images for segment in self.segments) * self._plan.blocks

    def __getitem__(self, rows: slice) -> Floats:
        start, stop, _ = rows.indices(len(self))
        moments, first = np.empty((stop - start, 2), np.float32), 0
        for segment in self.segments:
            low, high = max(start, first), min(stop, first + segment.images * self._plan.blocks)
            if low < high:
                offset = segment.offset + IMAGE.itemsize * segment.images + (low - first) * MOMENT_BYTES
                content = (self._plan.folder / segment.file).read(offset, (high - low) * MOMENT_BYTES)
                moments[low - start : high - start] = np.frombuffer(content, np.float32).reshape(-1, 2)
            first += segment.images * self._plan.blocks
        return moments

    def numbers_and_peaks(self) -> tuple[Integers, Floats]:
        parts = (
            (self._plan.folder / each.file).read(each.offset, IMAGE.itemsize * each.images)
            for each in self.segments
        )
        images = np.frombuffer(b"".join(parts), IMAGE)
        return images["number"].copy(), images["peak"].copy()


class ClassVerdict(NamedTuple):
    numbers: Integers  # of the class's training images
    peaks: Floats
    survivors: NDArray[np.uint8]  # (images, bytes): a bit for each block
    reference: Keys
    ladder: NDArray[
        np.uint8
    ]  # `survivors` of the first few images at each ε; empty unless the class is shown

    def save(self, plan: ScreenPlan, label: int) -> None:
        with suppress(FileExistsError):  # another attempt at this task wrote the same
            (plan.folder / f"verdict-{label}").write(safetensors.numpy.save(self._asdict()))

    @classmethod
    def load(cls, plan: ScreenPlan, label: int) -> Self:
        return cls(**safetensors.numpy.load((plan.folder / f"verdict-{label}").read()))
