"""Decode a share of a source's files into one spill."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from howdah.lib.datasets.manifest import SPLITS
from howdah.lib.datasets.spills import SpillWriter
from howdah.lib.datasets.splitting import UNDECIDED
from howdah.lib.images.decoding import UnreadableImageError, decode_image
from howdah.lib.images.files import ImageFile, read_files
from howdah.lib.images.layout import printable
from howdah.lib.images.packing import PackedImage, PackPlan, moments_of, stored_image
from howdah.lib.storage import Location

NO_CLASS = "not in a class's folder of images"
NO_LABEL = "it has no label, or is in none of the splits"


def spill_batch(files: Sequence[ImageFile], spill: SpillWriter, plan: PackPlan) -> Iterator[tuple[str, str]]:
    """Add the readable images to the spill, and yield the path of each other file with the reason."""
    files = [file if file.label or file.problem else _unlabelled(file) for file in files]
    for file, content in zip(files, read_files(Location.parse(plan.container), files), strict=True):
        try:
            if isinstance(content, UnreadableImageError):
                raise content
            _spill_image(file, content, spill, plan)
        except UnreadableImageError as error:
            yield printable(file.path), str(error)


def _unlabelled(file: ImageFile) -> ImageFile:
    return file._replace(problem=NO_LABEL if file.holder else NO_CLASS)


def _spill_image(file: ImageFile, content: bytes, spill: SpillWriter, plan: PackPlan) -> None:
    decoded = decode_image(content, plan.preparation)
    path = plan.layout.unwrapped(file.path).encode()
    packed = PackedImage(path, moments_of(decoded.pixels), stored_image(content, decoded, plan.preparation))
    split = SPLITS.index(file.split) if plan.keep_splits else UNDECIDED
    # Keyed by the pixels, so that a picture saved twice, even in two formats, counts as a duplicate.
    spill.add(
        split, bisect_left(plan.classes, str(file.label)), path, decoded.pixels.data, packed.to_payload()
    )
