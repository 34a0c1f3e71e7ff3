"""The files of a source of records, as streams, whether they lie in a folder or in an archive."""

import gzip
import io
import logging
import posixpath
import re
import secrets
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

from howdah.lib.errors import HowdahError
from howdah.lib.images.archives import GZIP_SIGNATURE, check_expansion
from howdah.lib.images.files import ImageFile, read_files
from howdah.lib.images.layout import SPLIT_FOLDERS, printable
from howdah.lib.images.limits import MOST_FILE_BYTES
from howdah.lib.progress import log
from howdah.lib.storage import Location
from howdah.lib.storage.reader import RangeReader

SPLIT_WORDS = SPLIT_FOLDERS | {"t10k": "test", "dev": "validation", "eval": "validation", "trainval": "train"}
_MOST_MESSAGES = 10
_WORD = re.compile(r"t10k|[a-z]+")
_TRAIN_VAL = re.compile(r"train[-_+]?val(id(ation)?)?")


class Part(NamedTuple):
    container: Location
    file: ImageFile
    name: str  # for messages

    @property
    def split(self) -> str | None:
        """By its name, or the nearest folder's. `label=train` is a column, and `train_test` is neither."""
        *folders, file = _TRAIN_VAL.sub("trainval", self.file.path.lower()).split("/")
        for name in reversed([*folders, *file.split("-")]):  # TFDS puts the data set's own name first
            named = {SPLIT_WORDS[word] for word in _WORD.findall(name) if word in SPLIT_WORDS}
            if len(named) == 1 and "=" not in name:
                return named.pop()
        return None

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.file.path)

    @property
    def location(self) -> Location:
        return self.container if self.file.span else self.container / self.file.path

    def open(self) -> BinaryIO:
        if not self.file.size:  # pipes and devices too, which must never be opened
            return io.BytesIO()
        if self.file.zipped:
            [content] = read_files(self.container, [self.file])
            if not isinstance(content, bytes):
                raise HowdahError(f"{self.name} cannot be read ({content}); give the unpacked folder.")
            return io.BytesIO(content)
        if not self.file.span:
            return self.location.open()
        start, size = self.file.span

        def read(offset: int, length: int) -> bytes:
            return self.container.read(start + offset, min(length, size - offset))

        return io.BufferedReader(RangeReader(read, size))

    def damaged(self, how: str) -> HowdahError:
        return HowdahError(f"{self.name} {how}; copy or make it again.")


class Spool:
    """One scratch file for the images that tasks could not read in place, by ranges."""

    def __init__(self, scratch: Location, writing: ExitStack, cleanup: ExitStack) -> None:
        self._location = scratch / f"unpacked-{secrets.token_hex(8)}"
        self._writing, self._cleanup = writing, cleanup
        self._file: BinaryIO | None = None
        self._holder, self._size = str(self._location), 0

    def add(self, data: bytes) -> tuple[str, int]:
        """The file and the offset at which the bytes will lie."""
        if self._file is None:
            self._cleanup.callback(self._location.delete)
            self._file = self._writing.enter_context(self._location.writing())
        self._file.write(data)
        self._size += len(data)
        return self._holder, self._size - len(data)


class Stream:
    """A part's bytes in order, gunzipped if need be."""

    def __init__(self, part: Part, file: BinaryIO, spool: Spool, compressed: bool) -> None:
        self.position = 0
        self._part, self._spool, self._compressed = part, spool, compressed
        self._file: Any = io.BufferedReader(gzip.GzipFile(fileobj=file), 1 << 18) if compressed else file
        self._holder = None if compressed or part.file.zipped else str(part.location)
        self._start = part.file.span[0] if part.file.span else 0

    def read(self, length: int) -> bytes:
        try:
            data = self._file.read(length)
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise self._part.damaged("is cut short, or its gzip stream is damaged") from error
        self.position += len(data)
        if self._compressed:
            check_expansion(self._part.name, self._part.file.size, self.position)
        return data

    def exactly(self, length: int) -> bytes:
        if len(data := self.read(length)) < length:
            raise self._part.damaged("is cut short")
        return data

    def keep(self, data: bytes, position: int) -> tuple[str, int]:
        """The file and the offset where tasks will find the bytes that were read at `position`."""
        return (self._holder, self._start + position) if self._holder else self._spool.add(data)


@dataclass(frozen=True)
class Bundle:
    """What a format's reader is given."""

    name: str
    parts: list[Part]  # those of the format, in the order of their paths
    others: dict[str, Part]  # by path; class names may be among them
    spool: Spool
    _told: set[str] = field(default_factory=set)

    def tell(self, message: str, level: int = logging.INFO) -> None:
        """Once, however many files or rows give cause."""
        if message not in self._told and len(self._told) < _MOST_MESSAGES:
            self._told.add(message)
            log.log(level, "%s", message)

    @contextmanager
    def stream(self, part: Part) -> Iterator[Stream]:
        with part.open() as file:
            # With the method's byte too: two bytes alone could be the length of a first record.
            compressed = file.read(3) == GZIP_SIGNATURE + b"\x08"
            file.seek(0)
            yield Stream(part, file, self.spool, compressed)

    def lines_beside(self, part: Part, name: str) -> list[str]:
        """The lines of a file in the part's folder, or none if it is not there."""
        if not (found := self.others.get(posixpath.join(part.folder, name))):
            return []
        with found.open() as file:
            text = file.read(MOST_FILE_BYTES).decode("utf-8-sig", "surrogateescape")
        return [printable(line.strip()) for line in text.rstrip().splitlines()]
