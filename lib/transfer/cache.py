"""What the frozen trunk makes of each image, kept in files so that it is computed once."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
import xxhash
from numpy.typing import NDArray

from howdah.lib.arrays import Floats, Integers, equal_ranges
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.datasets.splitting import SHARD_BYTES
from howdah.lib.errors import DamagedFileError
from howdah.lib.nets.architecture import Shape
from howdah.lib.storage import Location
from howdah.lib.training.dealing import CACHED_SHARDS, Dealing
from howdah.lib.training.schedule import Schedule

MOST_ROWS = 512
_CHECKSUM_BYTES = 8


class Piece(NamedTuple):
    """Rows of one shard, few enough that their maps are no larger than a shard."""

    split: str
    shard: int
    start: int
    stop: int


def pieces_of(dataset: Dataset, split: str, map_shape: Shape) -> list[Piece]:
    most = min(max(SHARD_BYTES // (2 * prod(map_shape)), 1), MOST_ROWS)
    return [
        Piece(split, number, rows.start, rows.stop)
        for number, shard in enumerate(dataset.splits.get(split, ()))
        for rows in equal_ranges(shard.rows, -(-shard.rows // most))
    ]


@dataclass(frozen=True)
class FeatureCache:
    """A piece has a file of "embeddings" and, if blocks are to learn from it, one of "maps"."""

    folder: Location

    def has(self, piece: Piece) -> bool:
        return self._file(piece, "embeddings").exists()

    def write(self, piece: Piece, labels: Integers, embeddings: Floats, maps: NDArray[Any] | None) -> None:
        for kind, values in (("maps", maps), ("embeddings", embeddings)):  # the second marks it as done
            if values is not None:
                content = safetensors.numpy.save({"values": values, "labels": labels})
                with suppress(FileExistsError):  # an earlier attempt wrote the same
                    self._file(piece, kind).write(xxhash.xxh3_64_digest(content), content)

    def read(self, piece: Piece, kind: str) -> tuple[NDArray[Any], Integers]:
        stored = self._file(piece, kind).read()
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != xxhash.xxh3_64_digest(content):
            raise DamagedFileError(f"Cached features are damaged: remove {self.folder}, and try again.")
        tensors = safetensors.numpy.load(content)
        return tensors["values"], tensors["labels"]

    def embeddings(self, pieces: Sequence[Piece]) -> tuple[Floats, Integers]:
        values, labels = zip(*(self.read(piece, "embeddings") for piece in pieces), strict=True)
        return np.concatenate(values), np.concatenate(labels)

    def _file(self, piece: Piece, kind: str) -> Location:
        return self.folder / f"{piece.split}-{piece.shard}-{piece.start}.{kind}"


class CachedBatches:
    """Deals maps as `Batches` deals images."""

    def __init__(self, cache: FeatureCache, pieces: Sequence[Piece], plan: Schedule) -> None:
        self._dealing = Dealing(
            [each.stop - each.start for each in pieces], plan.seed, plan.workers, plan.batch
        )
        self._load = lru_cache(CACHED_SHARDS)(lambda index: cache.read(pieces[index], "maps"))

    def get(self, worker: int, step: int) -> tuple[Floats, Integers]:
        parts = []
        for epoch, index, span in self._dealing.spans(worker, range(step, step + 1)):
            rows = self._dealing.row_order(epoch, index)[span]
            parts.append([each[rows] for each in self._load(index)])
        maps, labels = map(np.concatenate, zip(*parts, strict=True))
        return maps.astype(np.float32), labels
