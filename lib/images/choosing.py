"""Choose the size and the channels that the user left open, from a sample of the images."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from math import sqrt
from statistics import median

import numpy as np
from xxhash import xxh3_64_intdigest

from howdah.lib.errors import HowdahError
from howdah.lib.images.decoding import Decoded, UnreadableImageError, decode_image
from howdah.lib.images.layout import is_document
from howdah.lib.images.preparation import ImageOptions, ImagePreparation
from howdah.lib.images.sources import ImageFile, Listing, batched, read_files

LARGEST_SIDE = 224
SAMPLE_FILES = 256
SAMPLE_BYTES = 16 << 20  # large photos are slow to decode, and a few of them tell enough
_GLANCE = ImagePreparation(32, 32, 3, "stretch")


def choose_preparation(listing: Listing, options: ImageOptions) -> ImagePreparation:
    sizes, colour = _survey(listing)
    height, width = (options.size, options.size) if options.size else _usual_size(sizes)
    grey = not colour if options.grey is None else options.grey
    return ImagePreparation(height, width, 1 if grey else 3, options.fit or "pad")


def _survey(listing: Listing) -> tuple[list[tuple[int, int]], bool]:
    """The sample's (height, width) pairs, and whether any of it has colour."""
    sample = _sample(listing)
    sizes, colour, read = [], False, 0
    for file, image in _readable(listing, sample):
        sizes.append((image.height, image.width))
        # JPEG leaves the channels of a grey picture a level or two apart.
        colour = colour or bool(np.ptp(image.pixels, axis=2).max() > 2)
        read += file.size
        if colour and read > SAMPLE_BYTES:
            break
    if not sizes:
        example = repr(sample[0].path) + (f" ({sample[0].problem})" if sample[0].problem else "")
        raise HowdahError(
            f"None of the {len(sample)} files tried, such as {example}, is a readable JPEG, PNG, "
            "BMP, GIF, PNM, TIFF or WebP image; check the source, or convert its files."
        )
    return sizes, colour


def _sample(listing: Listing) -> list[ImageFile]:
    """By a hash of the name, so that neither the order of the listing nor the seed matters."""

    def rank(file: ImageFile) -> tuple[bool, int]:
        unlikely = bool(file.problem) or is_document(file.path)
        return unlikely, xxh3_64_intdigest(listing.layout.unwrapped(file.path).encode())

    return heapq.nsmallest(SAMPLE_FILES, (file for file in listing if file.label), key=rank)


def _readable(listing: Listing, files: Iterable[ImageFile]) -> Iterator[tuple[ImageFile, Decoded]]:
    for batch in batched(files):
        for file, content in zip(batch, read_files(listing.container, batch), strict=True):
            try:
                if isinstance(content, bytes):
                    yield file, decode_image(content, _GLANCE)
            except UnreadableImageError:
                continue  # the job counts it


def _usual_size(sizes: list[tuple[int, int]]) -> tuple[int, int]:
    """The size that nine in ten share, if it is small; otherwise a square of the median area."""
    [(commonest, count)] = Counter(sizes).most_common(1)
    if count >= 0.9 * len(sizes) and max(commonest) <= LARGEST_SIDE:
        return commonest
    side = min(LARGEST_SIDE, round(median(sqrt(height * width) for height, width in sizes)))
    return side, side
