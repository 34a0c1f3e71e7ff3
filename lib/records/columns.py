"""Which column or feature of a table is which, and what the cells of a row mean."""

import posixpath
from collections.abc import Callable, Collection, Mapping, Sequence
from logging import WARNING
from math import isnan
from typing import Any, NamedTuple

from howdah.lib.errors import HowdahError
from howdah.lib.images import png
from howdah.lib.images.files import ImageFile, size_problem
from howdah.lib.images.layout import printable
from howdah.lib.images.limits import UnreadableImageError
from howdah.lib.images.raw import RawPixels
from howdah.lib.records.options import ColumnOptions
from howdah.lib.records.parts import SPLIT_WORDS, Bundle, Part
from howdah.lib.wording import some_of

# For each role, groups of usual names. The first group that is present decides; two of one group are a tie.
USUAL_NAMES = {
    "image": ["image/encoded image image_raw image/raw img img_raw image_bytes encoded content data bytes"],
    "label": [
        "image/class/synset",  # ImageNet's texts are not unique
        "image/class/text class_name label_name",
        "image/class/label label",
        "labels class class_id category target y fine_label coarse_label",
    ],
    "split": ["split"],
    "path": ["image/filename", "path", "origin", "file_name", "filename", "filepath", "file_path", "file"],
    "height": ["image/height", "height", "rows"],
    "width": ["image/width", "width", "cols"],
    "channels": ["image/channels", "channels", "depth", "nchannels"],
}
_ORDERS = {1: "L", 3: "RGB", 4: "RGBA"}
_SHOWN_COLUMNS = 20


def choose(where: str, role: str, asked: str | None, present: Collection[str]) -> str | None:
    """The column that the user named, or else the one with a usual name."""
    if asked is not None:
        if asked not in present:
            raise unclear(where, role, f"has no column {asked!r}", present)
        return asked
    coordinate = "y" if "x" in map(str.lower, present) else None
    for group in USUAL_NAMES[role]:
        found = [name for name in present if name.lower() in {*group.split()} - {coordinate}]
        if len(found) > 1 and role in ("image", "label", "split"):
            raise unclear(where, role, f"has several columns that could hold the {role}", found)
        if found:
            return found[0]
    return None


def unclear(where: str, role: str, fault: str, present: Collection[str]) -> HowdahError:
    choices = some_of(sorted(present), _SHOWN_COLUMNS) or "its columns"
    return HowdahError(f"{where} {fault}; name one of {choices} with --{role}-column.")


class Columns(NamedTuple):
    image: str
    label: str | None
    split: str | None
    path: str | None = None
    height: str | None = None
    width: str | None = None
    channels: str | None = None

    @classmethod
    def choose(cls, where: str, image: str, present: Collection[str], asked: ColumnOptions) -> "Columns":
        given = {"label": asked.label_column, "split": asked.split_column}
        return cls(image, *(choose(where, role, given.get(role), present) for role in cls._fields[1:]))

    def announce(self, bundle: Bundle, present: Collection[str]) -> None:
        roles = {"images": self.image, "labels": self.label, "splits": self.split}
        chosen = ", ".join(f"{role} from column {name!r}" for role, name in roles.items() if name)
        bundle.tell(f"Reading {chosen}.")
        if not self.label and (rest := sorted(set(present) - set(self))):
            choices = some_of(rest, _SHOWN_COLUMNS)
            bundle.tell(f"No labels are read, unless --label-column names one of {choices}.", WARNING)


class Rows:
    """Turns the cells of one part's rows into references to their images."""

    def __init__(
        self, bundle: Bundle, part: Part, columns: Columns, class_names: Mapping[int, str], bgr: bool = False
    ) -> None:
        self._bundle, self._columns, self._class_names, self._bgr = bundle, columns, class_names, bgr
        self._name, self._split = printable(part.file.path), part.split

    def skipped(self, number: int, problem: str) -> ImageFile:
        return ImageFile(f"{self._name}#{number}", 0, problem, split=self._split, holder="")

    def image(self, number: int, cells: Sequence[Any], keep: Callable[[bytes], tuple[str, int]]) -> ImageFile:
        """`cells` are in the order of `Columns`. `keep` says where tasks will find the image's bytes."""
        data, label, split, path, height, width, channels = cells
        path = text_of(path) or f"{self._name}#{number}"
        split = split_of(self._bundle, split) if self._columns.split else self._split
        try:
            by_folder = self._columns.label == self._columns.path and label
            label = folder_of(path) if by_folder else class_of(label, self._class_names)
        except UnreadableImageError as error:
            return ImageFile(path, 0, str(error), split=split, holder="")
        if problem := size_problem(len(data)) if isinstance(data, bytes) else "the record holds no image":
            return ImageFile(path, 0, problem, split=split, label=label, holder="")
        holder, offset = keep(data)
        raw = self._raw(data, height, width, channels) if height else None
        return ImageFile(path, len(data), None, (offset, len(data)), None, split, label, holder, raw)

    def _raw(self, data: bytes, height: Any, width: Any, channels: Any) -> RawPixels | None:
        """Compressed images have a height and a width too, and now and then just that many bytes."""
        if not (isinstance(height, int) and isinstance(width, int) and height > 0 and width > 0):
            return None
        depth, rest = divmod(len(data), height * width)
        # Four bytes a pixel could be floats, unless the record says that they are channels.
        if rest or depth not in _ORDERS or (depth != channels if channels else depth == 4):
            return None
        if data.startswith(png.SIGNATURE) or (
            data.startswith(b"\xff\xd8\xff") and data.endswith(b"\xff\xd9")
        ):
            return None
        return height, width, _ORDERS[depth].replace("RGB", "BGR") if self._bgr else _ORDERS[depth]


def text_of(cell: Any) -> str:
    if isinstance(cell, bytes):
        cell = cell.decode(errors="surrogateescape")
    return "" if cell is None else printable(str(cell))


def split_of(bundle: Bundle, cell: Any) -> str | None:
    text = text_of(cell).strip()
    if not (split := SPLIT_WORDS.get(text.lower())):
        bundle.tell(f"{text[:60]!r} is not train, validation or test, so its rows are in no split.", WARNING)
    return split


def folder_of(path: str) -> str | None:
    return posixpath.basename(posixpath.dirname(path)) or None


def class_of(cell: Any, names: Mapping[int, str]) -> str | None:
    """A class's name. Where classes have names, a negative number marks a row with no label."""
    if isinstance(cell, list | dict):
        raise UnreadableImageError("it has several labels")
    if isinstance(cell, float):  # pandas makes floats of a column with gaps
        cell = None if isnan(cell) else int(cell) if cell.is_integer() else cell
    if not (names and isinstance(cell, int)):
        return text_of(cell) or None
    if cell >= 0 and cell not in names:
        raise UnreadableImageError(f"its label, {cell}, is not among the {len(names):,} named classes")
    return names.get(cell)
