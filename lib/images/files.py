"""A small reference to one file of a raw source, and how a task reads it."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from typing import NamedTuple

from howdah.lib.datasets.ranges import read_ranges
from howdah.lib.images.limits import MOST_FILE_BYTES, UnreadableImageError
from howdah.lib.images.raw import RawPixels, as_image_file
from howdah.lib.images.zips import unzip
from howdah.lib.storage import Location

READING_THREADS = 16


class ImageFile(NamedTuple):
    """JSON carries it as a list, and `ImageFile(*value)` restores it."""

    path: str  # relative to the source
    size: int
    problem: str | None = None  # why it cannot be read, if the listing already shows that
    span: tuple[int, int] | None = None  # offset and length, if it lies in an archive
    zipped: tuple[int, int] | None = None  # its compression method and CRC, if that is a zip
    split: str | None = None
    label: str | None = None
    # Only for a record or a CSV's row, whose `path` is just a name:
    holder: str | None = None  # the full path of the file to read
    raw: RawPixels | None = None  # what its bytes are, if not an image file

    def location(self, folder: Location) -> Location:
        return Location.parse(self.holder) if self.holder else folder / self.path


def size_problem(size: int) -> str | None:
    if size > MOST_FILE_BYTES:
        return f"larger than {MOST_FILE_BYTES >> 20} MB"
    # Pipes and devices have no size either, and so are never opened.
    return None if size else "empty file"


def read_files(container: Location, files: Sequence[ImageFile]) -> Iterator[bytes | UnreadableImageError]:
    """Yield, for each file of one batch in order, its bytes or the reason why there are none."""
    contents = _contents(container, [file for file in files if not file.problem])
    for file in files:
        yield UnreadableImageError(file.problem) if file.problem else next(contents)


def _contents(container: Location, files: Sequence[ImageFile]) -> Iterator[bytes | UnreadableImageError]:
    if any(file.span for file in files):
        for holder, held in groupby(files, lambda file: file.holder):
            neighbours = list(held)
            spans = [file.span for file in neighbours if file.span]
            yield from map(_unpacked, neighbours, read_ranges(Location.parse(holder or container), spans))
    elif container.is_local:
        yield from map(partial(_read_whole, container), files)
    else:
        # A small file on HDFS costs two round trips and little else, so overlap them.
        with ThreadPoolExecutor(READING_THREADS) as pool:
            contents = list(pool.map(partial(_read_whole, container), files))
        yield from contents


def _read_whole(folder: Location, file: ImageFile) -> bytes | UnreadableImageError:
    try:
        if folder.is_local and not file.holder:
            # Making a Location and a Path for each small file would take a fifth of the time of packing it.
            with open(f"{folder.path}/{file.path}", "rb") as opened:  # noqa: PTH123
                return opened.read(file.size)
        return file.location(folder).read(0, file.size)
    except FileNotFoundError:
        return UnreadableImageError("removed since it was listed")
    except PermissionError:
        return UnreadableImageError("no permission to read it")


def _unpacked(file: ImageFile, stored: bytes) -> bytes | UnreadableImageError:
    if file.holder and len(stored) != file.size:
        return UnreadableImageError("cut short since it was listed")
    if file.raw:
        return as_image_file(stored, *file.raw)
    data = unzip(stored, file.size, *file.zipped) if file.zipped else stored
    return data or UnreadableImageError("damaged in the archive")
