"""Turn images, and the verdicts on their blocks, into the rows of the screened set."""

from collections.abc import Iterator

import numpy as np

from howdah.lib.datasets.manifest import SPLITS
from howdah.lib.datasets.spills import SpillWriter
from howdah.lib.images.decoding import Pixels
from howdah.lib.images.packing import PackedImage, encoded, encoding_for, moments_of
from howdah.lib.screening.blocks import edge_images, filtered, kept_part
from howdah.lib.screening.exchange import KEPT_FILE, ScreenPlan
from howdah.lib.screening.fci import Mask
from howdah.mappers.screen import Batch


def spill_batch(
    batch: Batch, plan: ScreenPlan, whole: SpillWriter, screened: SpillWriter | None = None
) -> None:
    """`whole` gets the images that pass, byte for byte, and `screened` what a net is to be trained on."""
    pixels, kept = batch.shard.pixels(batch.rows), _kept(batch, plan)
    screened = screened if batch.split == "train" else None
    shown = (
        edge_images(filtered(pixels, plan.options).edges)
        if screened and plan.options.output == "edges"
        else pixels
    )
    split, is_raw = (
        SPLITS.index(batch.split),
        encoding_for(plan.options.rows_from(plan.dataset.preparation)) == "raw",
    )
    for place in np.flatnonzero(kept.any(axis=1)).tolist():
        row = batch.rows[place]
        path, label, stored = (
            batch.shard.paths[row],
            int(batch.shard.labels[row]),
            bytes(batch.shard.images[row]),
        )
        _add(whole, split, label, path, pixels[place], stored)
        if screened:
            for name, part in _parts(path, shown[place], kept[place], plan):
                if is_raw or not np.array_equal(part, pixels[place]):
                    _add(
                        screened,
                        split,
                        label,
                        name,
                        part,
                        part.tobytes() if is_raw else encoded(part, lossy=False),
                    )
                else:
                    _add(screened, split, label, name, part, stored)


def _kept(batch: Batch, plan: ScreenPlan) -> Mask:
    if batch.split != "train":
        return np.ones((len(batch.rows), 1), bool)
    bits = (plan.folder / KEPT_FILE).read(
        int(batch.numbers[0]) * plan.mask_bytes, len(batch.rows) * plan.mask_bytes
    )
    return plan.unpacked(np.frombuffer(bits, np.uint8).reshape(len(batch.rows), -1))


def _parts(path: str, image: Pixels, kept: Mask, plan: ScreenPlan) -> Iterator[tuple[str, Pixels]]:
    part = kept_part(image, kept, plan.options)
    if plan.options.output == "tiles":
        yield from zip((f"{path}#{block}" for block in np.flatnonzero(kept).tolist()), part, strict=True)
    else:
        yield path, part


def _add(spill: SpillWriter, split: int, label: int, path: str, pixels: Pixels, stored: bytes) -> None:
    name = path.encode()
    spill.add(split, label, name, pixels.data, PackedImage(name, moments_of(pixels), stored).to_payload())
