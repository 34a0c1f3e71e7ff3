"""The images to score, in a fixed order, as pieces that a task can read. `samples.py` reads them."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from math import ceil
from typing import Any

from howdah.lib.datasets.manifest import SPLITS, Dataset, is_dataset
from howdah.lib.errors import HowdahError
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.images.sources import ImageFile, listed
from howdah.lib.records.options import NO_COLUMNS, ColumnOptions
from howdah.lib.scoring.batching import MOST_IMAGES, divide, in_groups
from howdah.lib.scoring.splits import choose_split, no_such_split
from howdah.lib.storage import Location

# {"files": [ImageFile, ...]}, or {"shard": [name, rows], "start": row, "stop": row}
Piece = dict[str, Any]


class PackedInputs:
    """The rows of a data set, in the order of its shards."""

    def __init__(self, dataset: Dataset, split: str | None) -> None:
        splits = [name for name in SPLITS if name in dataset.splits and split in (None, name)]
        self.container, self.split = dataset.location, split
        self._shards = [shard for name in splits for shard in dataset.splits[name]]
        self.count = sum(shard.rows for shard in self._shards)
        self.file_bytes = 0
        counts = zip(dataset.classes, *(dataset.class_counts[name] for name in splits), strict=True)
        self.classes = {name for name, *each in counts if any(each)}

    def shares(self, batch: int, tasks: int) -> list[Iterator[Piece]]:
        # Each shard starts a new batch, so rows are numbered as if its last batch were full.
        lengths = [ceil(shard.rows / batch) * batch for shard in self._shards]
        return [self._pieces(rows, lengths) for rows in divide(sum(lengths), batch, tasks)]

    def _pieces(self, rows: range, lengths: list[int]) -> Iterator[Piece]:
        first = 0
        for shard, length in zip(self._shards, lengths, strict=True):
            start, stop = max(0, rows.start - first), min(shard.rows, rows.stop - first)
            if start < stop:
                yield {"shard": shard, "start": start, "stop": stop}
            first += length


class RawInputs:
    """Files in the order of their paths. SQLite sorts them on disk, so memory does not grow with them."""

    def __init__(
        self, container: Location, files: Iterable[ImageFile], split: str | None, index: sqlite3.Connection
    ) -> None:
        self.container, self.split = container, split
        self.count = self.file_bytes = 0
        self.classes: set[str] = set()
        self._index = index
        index.execute("CREATE TABLE listed (path BLOB, file TEXT)")
        chosen = (file for file in files if split in (None, file.split))
        index.executemany("INSERT INTO listed VALUES (?, ?)", map(self._counted, chosen))
        index.execute("CREATE TABLE sorted AS SELECT file FROM listed ORDER BY path, rowid")

    def shares(self, batch: int, tasks: int) -> list[Iterator[Piece]]:
        return [self._pieces(rows) for rows in divide(self.count, batch, tasks)]

    def _counted(self, file: ImageFile) -> tuple[bytes, str]:
        self.count += 1
        self.file_bytes += file.size
        if file.label:
            self.classes.add(file.label)
        key = file.path if file.holder is None else ""  # records keep their own order
        return key.encode(errors="surrogatepass"), json.dumps(file)

    def _pieces(self, rows: range) -> Iterator[Piece]:
        query = "SELECT file FROM sorted WHERE rowid > ? AND rowid <= ? ORDER BY rowid"
        for group in in_groups(self._index.execute(query, (rows.start, rows.stop)), MOST_IMAGES):
            yield {"files": [json.loads(file) for (file,) in group]}


Inputs = PackedInputs | RawInputs


@contextmanager
def opened_inputs(
    data: Location,
    preparation: ImagePreparation,
    split: str | None,
    held_out: bool,
    scratch: Location,
    columns: ColumnOptions = NO_COLUMNS,
) -> Iterator[Inputs]:
    """Without a `split`, take everything or, if `held_out`, the split that training did not see."""
    if is_dataset(data):
        columns.refuse_columns(data)
        dataset = Dataset.open(data).unscreened()  # the model does its own screening
        _check_preparation(dataset, preparation)
        split = choose_split(data, dataset.splits, split, held_out, "images")
        yield _not_empty(data, PackedInputs(dataset, split))
        return
    with listed(data, scratch, columns) as listing, closing(sqlite3.connect("")) as index:
        split = choose_split(data, listing.splits, split, held_out, "images")
        yield _not_empty(data, RawInputs(listing.container, listing, split, index))


def _not_empty(data: Location, inputs: Inputs) -> Inputs:
    if not inputs.count:
        raise no_such_split(data, inputs.split)
    return inputs


def _check_preparation(dataset: Dataset, wanted: ImagePreparation) -> None:
    """Scaling the packed pixels a second time would not give those that the model was trained on."""
    if (packed := dataset.preparation) != wanted:
        raise HowdahError(
            f"{dataset.location} was packed as {packed} (fit: {packed.fit}), but the model takes {wanted} "
            f"(fit: {wanted.fit}); give the folder or archive of the original images instead."
        )
