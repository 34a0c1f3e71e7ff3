"""Tell a source of records from one of image files. One image among the files makes it the latter."""

import posixpath
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

from howdah.lib.datasets.manifest import SKIPPED_FILE
from howdah.lib.errors import HowdahError
from howdah.lib.images.archives import GZIP_SIGNATURE
from howdah.lib.images.files import ImageFile
from howdah.lib.images.layout import is_document
from howdah.lib.progress import log
from howdah.lib.records import framing
from howdah.lib.records.options import ColumnOptions
from howdah.lib.records.parts import SPLIT_WORDS, Bundle, Part, Spool
from howdah.lib.storage import Location
from howdah.lib.wording import some_of

MOST_UNKNOWN_FILES = 256  # with more, the records are taken for strays
_HEAD_BYTES = 1024
_IMAGE = re.compile(rb"\xff\xd8\xff|\x89PNG|BM|GIF8|P[1-6f]\s|II[*+]\0|MM\0[*+]|RIFF....WEBP", re.DOTALL)
_PICKLED = re.compile(r"data_batch_\d+|test_batch|batches\.meta|train|test|meta")
# Names count too, so that a file whose first bytes are damaged is reported and not passed over.
_NAMES = {
    "cifar": re.compile(r"(data_batch_\d+|test_batch|train|test)\.bin$"),
    "idx": re.compile(r".*[-._]idx\d-\w+(\.gz)?$"),
    "parquet": re.compile(r".*\.parquet$"),
    "tfrecord": re.compile(r".*(\.tfrec(ords?)?|\.record|-\d+-of-\d+)(\.gz)?$"),
}
_SPLIT_OR_PARTITION = re.compile(rf"(^|/)({'|'.join(SPLIT_WORDS)}|[^/]*=[^/]*)(?=/|$)", re.IGNORECASE)
_COMPANION = re.compile(r"labels?[-._]idx|(labels|mapping|meta|label_names)\.txt$", re.IGNORECASE)


class Records(NamedTuple):
    format: str  # also the name of the module that reads it
    parts: list[Part]
    others: list[Part]

    def read(self, source: Location, columns: ColumnOptions, spool: Spool) -> Iterable[ImageFile]:
        if self.format == "pickled":
            raise HowdahError(
                f"{source} is CIFAR's Python version, and howdah never unpickles a file, since that can run "
                "code; give the binary version (cifar-10-binary.tar.gz or cifar-100-binary.tar.gz)."
            )
        others = {part.file.path: part for part in self.others}
        if unread := sorted(path for path in others if not _COMPANION.search(path)):
            log.warning("These files hold no records, and are left out: %s.", some_of(unread))
        if len(folders := sorted({_SPLIT_OR_PARTITION.sub("", part.folder) for part in self.parts})) > 1:
            log.warning("The records in %s are read together, as one set.", some_of(folders))
        reader = import_module(f"howdah.lib.records.{self.format}")
        return reader.list_records(Bundle(str(source), self.parts, others, spool), columns)


def records_among(source: Location, container: Location, files: Iterable[ImageFile]) -> Records | None:
    """For the files of a folder or an archive. A folder of images costs one small read."""
    found: dict[str | None, list[Part]] = defaultdict(list)
    for file in files:
        part = Part(container, file, f"{source}/{file.path}")
        if is_document(file.path) or file.path == SKIPPED_FILE:
            found[None] += [part] if _COMPANION.search(file.path) else []
            continue
        # A tar's listing gives no range for a link or for a member that is too large.
        reachable = bool(file.span) or not file.problem or container.status().is_folder
        kind = _format_of(part, _head(part) if reachable else b"")
        found[kind if reachable or not kind else "unreachable"].append(part)
        if kind == "image" or len(found[None]) > MOST_UNKNOWN_FILES:
            return None
    others = found.pop(None, [])
    if unreachable := found.get("unreachable"):
        raise HowdahError(
            f"{unreachable[0].name} is {unreachable[0].file.problem}; unpack the archive first."
        )
    if len(found) > 1:
        examples = some_of(sorted(parts[0].file.path for parts in found.values()))
        raise HowdahError(f"{source} mixes formats, as in {examples}; give a folder that holds only one.")
    for kind, parts in found.items():
        return Records(str(kind), sorted(parts, key=lambda part: part.file.path), others)
    return None


def records_in_file(source: Location) -> Records | None:
    """For a source that is one file, whose labels or class names may lie beside it."""
    part = Part(source.parent, ImageFile(source.name, source.status().size), str(source))
    kind = _format_of(part, _head(part))
    if kind is None and source.name.lower().endswith((".csv", ".tsv", ".txt")):
        return Records("path_list", [part], [])
    if kind in (None, "image"):
        return None
    beside = (
        Part(source.parent, ImageFile(entry.name, entry.size), str(source.parent / entry.name))
        for entry in source.parent.list()
        if _COMPANION.search(entry.name) and not entry.is_folder
    )
    return Records(kind, [part], [] if kind == "parquet" else list(beside))


def _head(part: Part) -> bytes:
    with suppress(OSError, HowdahError), part.open() as file:  # whoever reads it later says what is wrong
        return file.read(_HEAD_BYTES)
    return b""


def _format_of(part: Part, head: bytes) -> str | None:
    name = posixpath.basename(part.file.path).lower()
    if _NAMES["cifar"].match(name):
        return "cifar"
    if framing.is_header(head) or framing.is_header(_gunzipped(head)):
        return "tfrecord"
    if _IMAGE.match(head):
        return "image"
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith(b"\x80") and _PICKLED.fullmatch(name):
        return "pickled"
    return next((kind for kind, pattern in _NAMES.items() if pattern.match(name)), None)


def _gunzipped(head: bytes) -> bytes:
    if head.startswith(GZIP_SIGNATURE):
        with suppress(zlib.error):
            return zlib.decompressobj(wbits=31).decompress(head, framing.HEADER.size)
    return b""
