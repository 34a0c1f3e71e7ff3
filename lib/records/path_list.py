"""List the images that a CSV names, with their labels and perhaps their splits."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, repeat
from typing import Any

from howdah.lib.errors import HowdahError, StoreUnavailableError
from howdah.lib.images.files import READING_THREADS, ImageFile, size_problem
from howdah.lib.records.columns import USUAL_NAMES, Columns, choose, folder_of, split_of, text_of, unclear
from howdah.lib.records.options import ColumnOptions
from howdah.lib.records.parts import SPLIT_WORDS, Bundle
from howdah.lib.storage import Location
from howdah.lib.tables.delimited import DelimitedText, Skipped

SAMPLE_ROWS = 1000
_FILES_TRIED = 5
_BLOCK_ROWS = 1024
_IMAGE_NAME = re.compile(r".\.(jpe?g|jfif|png|bmp|gif|p[bgpn]m|tiff?|webp)$", re.IGNORECASE)
_NO_VALUE = {"", "NA", "N/A", "#N/A", "NULL", "NaN", "nan", "\\N"}
_WHOLE_NUMBER = re.compile(r"\A(-?\d+)\.0+\Z")  # pandas writes 3.0 in a column with gaps
_MISSING = "no such file"
_IS_VALID = {"true": "validation", "1": "validation", "false": "train", "0": "train"}  # fastai's column


def list_records(bundle: Bundle, asked: ColumnOptions) -> Iterator[ImageFile]:
    [part] = bundle.parts
    table, misfits = _open(part.location), Skipped()
    batches = table.batches(skipped=misfits)
    if (first := next(batches, None)) is None:
        return
    names = table.columns if table.has_header else [str(place + 1) for place in range(len(table.columns))]
    sample = {name: cells[:SAMPLE_ROWS].to_pylist() for name, cells in zip(names, first.columns, strict=True)}
    folder = _images_folder(part.location, sample)
    # A column with no name, before the others, is pandas' index.
    indexed = table.has_header and len(names) > 2 and not table.dialect.header[0]
    columns = _choose(part.name, folder, {name: sample[name] for name in names[indexed:]}, asked)
    meanings = _IS_VALID if str(columns.split).lower() == "is_valid" else {}
    columns.announce(bundle, sample)
    found, example = False, ""
    with ThreadPoolExecutor(READING_THREADS) as pool:  # on HDFS each file costs a round trip
        for rows in _blocks(
            chain([first], batches), [name and names.index(name) + 1 for name in columns[:3]]
        ):
            files = (map if folder.is_local else pool.map)(partial(_find, folder), [row[0] for row in rows])
            for file, (_, label_cell, split_cell) in zip(files, rows, strict=True):
                found, example = found or bool(file.size), example or file.path
                label = folder_of(file.path) if columns.label == columns.image else _class_of(label_cell)
                split_cell = meanings.get(split_cell.lower(), split_cell)
                split = split_of(bundle, split_cell) if columns.split else part.split
                yield file._replace(split=split, label=label)
    if not found:
        raise HowdahError(
            f"None of the files that {part.name} lists, such as {example!r}, is there; "
            "write paths that are absolute, or relative to the CSV's folder."
        )
    for _, cause in zip(range(misfits.count), chain(misfits.examples, repeat("does not fit")), strict=False):
        yield ImageFile(part.file.path, 0, f"a row: {cause}", holder="")


def _open(location: Location) -> DelimitedText:
    """The first row is a header unless it names an image."""
    try:
        table = DelimitedText.open(location, header=True)
    except StoreUnavailableError:
        raise
    except HowdahError as error:  # its advice names options that only tables have
        cause = str(error).partition("; ")[0].rstrip(".")
        raise HowdahError(f"{cause}; save it as a UTF-8 CSV, with a row for each image.") from error
    usual = " ".join(chain(*USUAL_NAMES.values())).split()
    for cell in table.dialect.header:
        if cell not in usual and (_IMAGE_NAME.search(cell) or _find(location.parent, cell).size):
            return DelimitedText.open(location, header=False)
    return table


def _images_folder(table: Location, sample: dict[str, list[str]]) -> Location:
    """The CSV's own or, as Kaggle lays them out, the one beside it that has the first rows' files."""
    stem = table.name.rpartition(".")[0]
    names = [cell for cells in sample.values() for cell in cells[:_FILES_TRIED] if _IMAGE_NAME.search(cell)]
    folders = [table.parent, *(table.parent / name for name in (stem, f"{stem}_images", "images") if name)]
    return next((each for each in folders if any(_find(each, name).size for name in names)), table.parent)


def _blocks(batches: Iterator[Any], places: Sequence[Any]) -> Iterator[list[tuple[str, ...]]]:
    """`places` count from 1, and are None for a column that is absent."""
    for batch in batches:
        for start in range(0, len(batch), _BLOCK_ROWS):
            block = batch.slice(start, _BLOCK_ROWS)
            cells = (block[place - 1].to_pylist() if place else repeat("") for place in places)
            yield list(zip(*cells, strict=False))


def _find(folder: Location, text: str) -> ImageFile:
    """Only on the CSV's own store: a file of data must not send howdah to other hosts."""
    path = text.replace("\\", "/").removeprefix("./")
    if not path or "\0" in path:
        return ImageFile(path, 0, "the row has no path", holder="")
    origin = folder.origin or "file://"
    if "://" in path and not path.startswith(origin + "/"):
        return ImageFile(path, 0, f"not on the CSV's own store, {origin}", holder="")
    location = folder / path.removeprefix(origin)
    if not folder.is_local:  # HDFS does not follow `..` itself
        location = folder / posixpath.normpath(location.path)
    try:
        entry = location.status()
    except (FileNotFoundError, NotADirectoryError):
        return ImageFile(path, 0, _MISSING, holder="")
    except UnicodeEncodeError:
        return ImageFile(path, 0, "this locale cannot spell its name; set LC_ALL=C.UTF-8", holder="")
    except OSError as error:
        return ImageFile(path, 0, error.strerror or _MISSING, holder="")
    if entry.is_folder:
        return ImageFile(path, 0, "a folder", holder="")
    return ImageFile(path, entry.size, size_problem(entry.size), holder=str(location))


def _class_of(cell: str) -> str | None:
    return None if cell in _NO_VALUE else text_of(_WHOLE_NUMBER.sub(r"\1", cell))


def _choose(where: str, folder: Location, sample: dict[str, list[str]], asked: ColumnOptions) -> Columns:
    """By the names where they are usual ones, and otherwise by what the first rows hold."""
    image = choose(where, "image", asked.image_column, sample if asked.image_column else ())
    image = image or _path_column(where, folder, sample)
    rest = {name: cells for name, cells in sample.items() if name != image}
    label = choose(where, "label", asked.label_column, sample if asked.label_column else rest)
    split = choose(where, "split", asked.split_column, rest)
    rest = {name: cells for name, cells in rest.items() if name not in (label, split)}
    if not split and len(rest) > (not label):  # a lone column of `train` and `test` holds classes
        if len(like_splits := [name for name, cells in rest.items() if _holds_splits(name, cells)]) > 1:
            raise unclear(where, "split", "has several columns that could hold the split", like_splits)
        split = next(iter(like_splits), None)
    repeating = [name for name, cells in rest.items() if name != split and len(set(cells)) < len(cells)]
    others = [name for name in rest if name != split]
    if not label and len(others) == 1 and (repeating or others[0].isdecimal()):
        label = others[0]
    return Columns(image, label, split)


def _holds_splits(name: str, cells: list[str]) -> bool:
    """Most of its cells, since one odd cell must not let test rows into training."""
    words = [cell.lower() for cell in cells if cell]
    if name.lower() == "is_valid":  # if most are true, it says that the rows are sound
        return 2 * sum(_IS_VALID.get(word) == "train" for word in words) > len(words)
    return 2 * sum(word in SPLIT_WORDS for word in words) > len(words)


def _path_column(where: str, folder: Location, sample: dict[str, list[str]]) -> str:
    """The one whose first rows are files or, failing that, are named like images."""
    firsts = {name: list(filter(None, cells))[:_FILES_TRIED] for name, cells in sample.items()}
    found = [name for name, cells in firsts.items() if any(_find(folder, cell).size for cell in cells)]
    found = found or [name for name, cells in sample.items() if any(map(_IMAGE_NAME.search, cells))]
    if len(found) > 1:
        raise unclear(where, "image", "has several columns of paths", found)
    if not found:
        raise unclear(where, "image", "has no column of paths to images, from the CSV's folder", sample)
    return found[0]
