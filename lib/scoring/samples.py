"""Read one piece of the input in a task, an image at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from howdah.lib.datasets.manifest import Dataset, Shard
from howdah.lib.images.decoding import Pixels, UnreadableImageError, load_image
from howdah.lib.images.layout import printable
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.images.sources import ImageFile, batched, read_files
from howdah.lib.integer.model import ImageModel
from howdah.lib.scoring.batching import in_groups
from howdah.lib.scoring.inputs import Piece
from howdah.lib.screening.record import Screening
from howdah.lib.storage import Location


class Sample(NamedTuple):
    path: str
    label: str | None
    pixels: Pixels | None
    error: str | None = None  # why there are no pixels


def read_samples(container: Location, piece: Piece, model: ImageModel) -> Iterator[Sample]:
    """The pixels are what the net takes: (H, W, C), or (tiles, H, W, C) for a model of tiles."""
    return as_net_takes(_whole(container, piece, model), model)


def as_net_takes(samples: Iterator[Sample], model: ImageModel) -> Iterator[Sample]:
    """Whole images, after the screening that the model records, if any."""
    return _screened(samples, model.screening, model.preparation) if model.screening else samples


def _screened(samples: Iterator[Sample], screening: Screening, images: ImagePreparation) -> Iterator[Sample]:
    from howdah.lib.screening.blocks import batch_length, screen_unlabelled  # others need no Numba

    for group in in_groups(samples, batch_length(images)):
        readable = [sample.pixels for sample in group if sample.pixels is not None]
        screened = screen_unlabelled(np.stack(readable), screening) if readable else iter(())
        for sample in group:
            yield sample if sample.pixels is None else sample._replace(pixels=next(screened))


def _whole(container: Location, piece: Piece, model: ImageModel) -> Iterator[Sample]:
    if "shard" in piece:
        return _packed(Dataset.open(container), Shard(*piece["shard"]), range(piece["start"], piece["stop"]))
    return _raw(container, [ImageFile(*file) for file in piece["files"]], model.preparation)


def _packed(dataset: Dataset, shard: Shard, rows: range) -> Iterator[Sample]:
    from howdah.lib.datasets.shards import load_shard  # raw images need no Parquet

    loaded = load_shard(dataset, shard)
    for row in rows:
        yield Sample(
            loaded.paths[row], dataset.classes[loaded.labels[row]], loaded.pixels(np.array([row]))[0]
        )


def _raw(container: Location, files: list[ImageFile], preparation: ImagePreparation) -> Iterator[Sample]:
    for batch in batched(files):
        for file, content in zip(batch, read_files(container, batch), strict=True):
            # Left exactly as it is where it can be, so that it still opens the file.
            path = file.path if file.path.isprintable() else printable(file.path)
            try:
                if isinstance(content, UnreadableImageError):
                    raise content
                sample = Sample(path, file.label, load_image(content, preparation))
            except UnreadableImageError as error:
                sample = Sample(path, file.label, None, printable(str(error)))
            yield sample
