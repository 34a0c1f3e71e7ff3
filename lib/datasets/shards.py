"""Shards of images, as Parquet files with the columns path, label, class_name and image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from howdah.lib.datasets.manifest import UNSCREENED_FOLDER, Dataset, Shard
from howdah.lib.datasets.row_groups import row_groups
from howdah.lib.errors import HowdahError
from howdah.lib.images.decoding import Pixels, load_image
from howdah.lib.images.preparation import ImagePreparation

SCHEMA = pa.schema(
    [("path", pa.string()), ("label", pa.int32()), ("class_name", pa.string()), ("image", pa.binary())]
)
# Shards are written and read a row group at a time, so that neither needs a second copy of the whole.
ROW_GROUP_BYTES = 2 << 20
_OBJECT_BYTES = 64  # what Python adds to each path


@dataclass(frozen=True)
class ImageShard:
    labels: NDArray[np.int64]
    paths: Sequence[str]
    images: Pixels | list[bytes]  # (n, H, W, C), or a compressed file for each row
    preparation: ImagePreparation
    nbytes: int

    def pixels(self, rows: NDArray[np.integer[Any]]) -> Pixels:
        """Return a new (len(rows), H, W, C) array."""
        if isinstance(self.images, np.ndarray):
            return self.images[rows]
        pixels = np.empty((len(rows), *self.preparation.shape), np.uint8)
        for place, row in enumerate(rows):
            pixels[place] = load_image(self.images[row], self.preparation)
        return pixels


def write_shard(
    file: BinaryIO,
    paths: Sequence[str],
    labels: Sequence[int],
    images: Sequence[bytes],
    classes: Sequence[str],
) -> None:
    columns = paths, labels, [classes[label] for label in labels], images
    step = max(1, ROW_GROUP_BYTES * len(images) // sum(map(len, images)))
    small = ["label", "class_name"]
    with pq.ParquetWriter(
        file,
        SCHEMA,
        compression="none",
        use_dictionary=small,
        write_statistics=small,
        write_page_checksum=True,
    ) as writer:
        for start in range(0, len(paths), step):
            writer.write_table(pa.table([column[start : start + step] for column in columns], schema=SCHEMA))


def load_shard(dataset: Dataset, shard: Shard) -> ImageShard:
    if dataset.screening and shard not in dataset.splits["train"]:
        raise HowdahError(
            f"Only the training rows of {dataset.location} are screened; "
            f"for its whole images, give {dataset.location / UNSCREENED_FOLDER}."
        )
    raw = dataset.encoding == "raw"
    images: Any = np.empty((shard.rows, *dataset.preparation.shape), np.uint8) if raw else [b""] * shard.rows
    labels = np.empty(shard.rows, np.int64)
    paths: list[str] = []
    nbytes = 0
    for group in row_groups(dataset, shard, ["path", "label", "image"]):
        rows, cells = slice(len(paths), len(paths) + len(group)), group["image"].to_pylist()
        images[rows] = np.frombuffer(b"".join(cells), np.uint8).reshape(images[rows].shape) if raw else cells
        labels[rows] = group["label"].to_pylist()
        paths += group["path"].to_pylist()
        nbytes += group.nbytes + len(group) * _OBJECT_BYTES
    return ImageShard(labels, paths, images, dataset.preparation, nbytes)


def load_names(dataset: Dataset, shard: Shard) -> pa.Table:
    """The columns path and class_name, without reading the images."""
    return pa.concat_tables(row_groups(dataset, shard, ["path", "class_name"]))
