"""The files of a table: one, or the parts in a Hive or Spark table's folder."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple
from urllib.parse import unquote

import xxhash

from howdah.lib.datasets.manifest import is_dataset
from howdah.lib.errors import HowdahError
from howdah.lib.storage import Location
from howdah.lib.storage.store import Entry
from howdah.lib.tables import streams
from howdah.lib.tables.limits import MOST_FILES, MOST_FOLDER_DEPTH

HEAD_BYTES = 4096
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
EXPORT = (
    "export it first, as with `INSERT OVERWRITE DIRECTORY '/path' STORED AS PARQUET SELECT * FROM name` "
    "in Hive, or `spark.table('name').write.parquet('/path')`"
)
# The files of these tables still hold rows that were deleted or replaced.
_TRANSACTIONAL = {
    "a Hive ACID table": re.compile(r"base_\d+(_v\d+)?|(delete_)?delta_\d+_\d+\w*|_orc_acid_version"),
    "a Delta Lake table": re.compile("_delta_log"),
    "a Hudi table": re.compile(r"\.hoodie"),
    "an Iceberg table": re.compile(r".*\.metadata\.json"),
}
_COMPANION = re.compile(
    r"[._][^=]*|\..*|.*_\$folder\$|(readme|license)(\.\w+)?|.*\.(md|names|crc)", re.IGNORECASE
)
_FORMATS = {
    "parquet": rb"PAR1[\x00-\x1f]",
    "a Hadoop SequenceFile": rb"SEQ[\x01-\x06]",
    "an RCFile": rb"RCF\x01",
    "an Avro file": rb"Obj\x01",
    "a workbook or a zip": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "an image": rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|P[1-6]\n",
}
_IMAGE_PATH = re.compile(rb"\w\.(jpe?g|jfif|png|gif|bmp|tiff?|webp|p[bgp]m)\b", re.IGNORECASE)
_FILES_JUDGED = 20
_FINGERPRINT_BYTES = 64 << 20


class File(NamedTuple):
    location: Location
    size: int
    partitions: dict[str, str]  # the columns that folders such as `year=2024` stand for

    def head(self, length: int = HEAD_BYTES, encoding: str = streams.UTF_8) -> bytes:
        with streams.opened(self.location, streams.compression_of(self.location), encoding) as stream:
            return stream.read(length)

    def format(self) -> str:
        """Parquet, ORC or text, in lower case; or else what the file is."""
        start = self.location.read(0, HEAD_BYTES)
        if start.startswith(b"ORC") and self.location.read(max(0, self.size - 4), 3) == b"ORC":
            return "orc"
        if self.location.name.endswith((".snappy", ".lz4", ".lzo", ".xz")) and not start.startswith(
            (b"PAR1", b"ORC")
        ):
            return "compressed in a way that howdah cannot read"
        return next((name for name, signature in _FORMATS.items() if re.match(signature, start)), "text")


def files_of(source: Location, left_out: Callable[[Location], object] = lambda _: None) -> list[File]:
    """In the order of their names, in which 2 comes before 10.

    `left_out` hears of the others: those that are empty, hidden, or companions such as a README.
    """
    files = list(islice(_walk(source, source.require(), {}, left_out), MOST_FILES + 1))
    if len(files) > MOST_FILES:
        raise HowdahError(
            f"{source} has more than {MOST_FILES:,} files; compact the table, or give one partition."
        )
    return files


def first_files(source: Location) -> list[File]:
    """Enough to judge what kind of source this is."""
    return list(islice(_walk(source, source.require(), {}, lambda _: None), _FILES_JUDGED))


def _walk(
    place: Location,
    status: Entry,
    partitions: dict[str, str],
    left_out: Callable[[Location], object],
    depth: int = 0,
) -> Iterator[File]:
    if not status.is_folder:
        if status.size:
            yield File(place, status.size, partitions)
        else:
            left_out(place)
        return
    if depth > MOST_FOLDER_DEPTH:
        raise HowdahError(f"{place} is over {MOST_FOLDER_DEPTH} folders deep; check for a link that loops.")
    entries = sorted(place.list(), key=lambda entry: _natural(entry.name))
    for what, pattern in _TRANSACTIONAL.items():
        if any(pattern.fullmatch(entry.name) for entry in entries):
            raise TransactionalError(place, what)
    for entry in entries:
        key, sign, value = entry.name.partition("=")
        if entry.is_folder and sign and not key.startswith("."):
            inner = {unquote(key): "" if value == NULL_PARTITION else unquote(value)}
            yield from _walk(place / entry.name, entry, partitions | inner, left_out, depth + 1)
        elif not _COMPANION.fullmatch(entry.name):
            yield from _walk(place / entry.name, entry, partitions, left_out, depth + 1)
        else:
            left_out(place / entry.name)


class TransactionalError(HowdahError):
    def __init__(self, place: Location, what: str) -> None:
        super().__init__(f"{place} belongs to {what}, whose files are not its rows; {EXPORT}.")


def _natural(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def is_table(source: Location) -> bool:
    """Whether this is a raw table, and not a source of images or a packed data set."""
    if is_dataset(source):
        return False
    try:
        files = first_files(source)
    except TransactionalError:
        return True
    return bool(files) and all(map(_holds_rows, files))


def _holds_rows(file: File) -> bool:
    if (kind := file.format()) == "parquet":
        from howdah.lib.tables.columnar import holds_images

        return not holds_images(file.location)
    if kind != "text":
        return kind != "an image" and not file.location.name.lower().endswith(".zip")
    head = file.head()
    is_binary = b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff"))
    return not is_binary and 2 * len(_IMAGE_PATH.findall(head)) <= max(0, streams.count_lines(head) - 2)


def table_fingerprint(source: Location) -> str:
    """A digest of the files' names, sizes and content; past 64 MiB in all, of samples of the content."""
    digest, files = xxhash.xxh3_128(), files_of(source)
    step = max(1, len(files) // 64)
    length = _FINGERPRINT_BYTES // (8 * len(files[::step]) or 1)
    is_small = sum(file.size for file in files) <= _FINGERPRINT_BYTES
    for number, file in enumerate(files):
        digest.update(repr((file.location.path.removeprefix(source.path), file.size)).encode())
        if is_small or (number % step == 0 and file.size <= 8 * length):
            for offset in range(0, file.size, 1 << 22):
                digest.update(file.location.read(offset, 1 << 22))
        elif number % step == 0:
            for eighth in range(8):
                digest.update(file.location.read((file.size - length) * eighth // 7, length))
    return digest.hexdigest()


def check_places(source: Location, destination: Location) -> None:
    """Before a table or a log is packed."""
    if is_dataset(source):
        raise HowdahError(f"{source} is a packed data set already; give it to `howdah train` as it is.")
    destination.require_free()
    destination.require_outside(source)
