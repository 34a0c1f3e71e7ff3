"""One sentence for a table where images are wanted, and for the reverse."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from howdah.lib.datasets.manifest import dataset_kind
from howdah.lib.errors import HowdahError
from howdah.lib.storage import Location
from howdah.lib.tables.files import files_of, is_table

_IMAGE_NAME = re.compile(r".*\.(jpe?g|jfif|png|gif|bmp|tiff?|webp|p[bgnp]m)", re.IGNORECASE | re.DOTALL)
_ENTRIES_SEEN = 20
_DEPTH_SEEN = 4


def refuse_table(data: Location, taker: str, image_column: object = None) -> None:
    """`taker` is what needs images. A table that lists or holds images is a source of them."""
    if dataset_kind(data) == "table" or (image_column is None and _is_raw_table(data)):
        raise HowdahError(
            f"{data} is a table, but {taker} takes images; give images, or make a model of the table with "
            "`howdah train` or `howdah evolve`."
        )


@contextmanager
def blaming_images(data: Location) -> Iterator[None]:
    """If `data` cannot be opened as a table because it holds images, say so."""
    try:
        yield
    except HowdahError:
        if dataset_kind(data) == "images" or (data.exists() and _holds_images(data)):
            raise HowdahError(
                f"{data} is not a table, but the model takes a table's rows; give a table or, for images, "
                "a model that was trained on images."
            ) from None
        raise


def _is_raw_table(data: Location) -> bool:
    """A file that is named as an image is one, however damaged, and so the folder that has it is no table."""
    with suppress(HowdahError):  # then the readers of images will say what is wrong
        return (
            not _shows_image(data, data.require().is_folder, _DEPTH_SEEN)
            and is_table(data)
            and not any(_IMAGE_NAME.fullmatch(file.location.name) for file in files_of(data))
        )
    return False


def _shows_image(place: Location, is_folder: bool, depth: int) -> bool:
    """A glance, which spares listing a folder of millions."""
    if not is_folder:
        return bool(_IMAGE_NAME.fullmatch(place.name))
    entries = islice(place.list(), _ENTRIES_SEEN if depth == _DEPTH_SEEN else 3) if depth else ()
    return any(_shows_image(place / entry.name, entry.is_folder, depth - 1) for entry in entries)


def _holds_images(data: Location) -> bool:
    if dataset_kind(data):
        return False
    is_archive = data.name.lower().endswith((".tar", ".tar.gz", ".tgz"))
    return is_archive or _shows_image(data, data.status().is_folder, _DEPTH_SEEN)
