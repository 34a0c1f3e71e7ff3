"""Raw sources of images: a folder, a tar or zip of one, a single file, or records (see lib/records).

with listed(source, scratch) as listing:        # in the driver
    inputs = listing.shares(workers)            # for each task, batches of ImageFile
    settings = {"container": str(listing.container)}

files = [ImageFile(*value) for value in batch]  # in a task
for file, content in zip(files, read_files(container, files)): ...
"""

import heapq
import json
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import xxhash

from howdah.lib.arrays import equal_ranges
from howdah.lib.errors import HowdahError
from howdah.lib.images.archives import archive_kind, list_tar, list_zip, too_deep
from howdah.lib.images.files import ImageFile, read_files, size_problem
from howdah.lib.images.layout import Layout, is_document, is_litter
from howdah.lib.images.limits import MOST_CLASSES, MOST_NESTING
from howdah.lib.records.options import NO_COLUMNS, ColumnOptions
from howdah.lib.records.parts import Spool
from howdah.lib.records.recognition import records_among, records_in_file
from howdah.lib.storage import Location

__all__ = ["ImageFile", "Listing", "batched", "listed", "read_files", "source_fingerprint"]

BATCH_FILES = 256
BATCH_BYTES = 8 << 20
_END_BYTES = 1 << 20
_LEAST_END_BYTES = 16 << 10
_SAMPLED_FILES = 64
_LISTED_FIELDS = ImageFile._fields.index("split")


class Listing:
    """A source's files, in no set order. They are kept on disk: memory holds only the folders' names."""

    def __init__(self, container: Location, files: Iterable[ImageFile], store: IO[bytes]) -> None:
        self.container = container  # what `read_files` reads from
        self.count = 0
        self.folders: set[str] = set()  # those that hold more than documents
        self._store = store
        self._offsets: list[int] = []
        for batch in batched(files):
            self._offsets.append(store.tell())
            store.write(json.dumps(self._stored(batch)).encode() + b"\n")
            self.count += len(batch)
        self.layout = Layout.of(self.folders)
        self._places = {folder: self.layout.place(folder) for folder in self.folders}
        self.classes = sorted({label for _, label in self._places.values() if label})
        self.splits = {split for split, label in self._places.values() if split and label}

    def __iter__(self) -> Iterator[ImageFile]:
        for offset in self._offsets:
            yield from self._batch(offset)

    def shares(self, most: int) -> list[Iterator[list[ImageFile]]]:
        """Divide the batches among at most so many tasks. Neighbours in an archive stay together."""
        count = max(1, min(most, len(self._offsets)))
        shares = equal_ranges(len(self._offsets), count)
        return [map(self._batch, self._offsets[share.start : share.stop]) for share in shares]

    def _batch(self, offset: int) -> list[ImageFile]:
        self._store.seek(offset)
        return list(map(self._restored, json.loads(self._store.readline())))

    def _stored(self, batch: list[ImageFile]) -> Sequence[Any]:
        self.folders.update(_folder(file.path) for file in batch if not is_document(file.path))
        return [file[:_LISTED_FIELDS] for file in batch]

    def _restored(self, row: list[Any]) -> ImageFile:
        return ImageFile._make((*row, *self._places.get(_folder(row[0]), (None, None)), None, None))


class RecordListing(Listing):
    """Records, in the source's order. They bring their own splits and labels, and have no folders."""

    def __init__(self, container: Location, files: Iterable[ImageFile], store: IO[bytes]) -> None:
        self._found: set[tuple[str | None, str | None]] = set()
        super().__init__(container, files, store)
        self.splits = {split for split, label in self._found if split and label}
        self.layout = Layout("", has_splits=len({split for split, label in self._found if label}) > 1)
        self.classes = sorted({label for split, label in self._found if label and (split or not self.splits)})

    def _stored(self, batch: list[ImageFile]) -> Sequence[Any]:
        self._found.update((file.split, file.label) for file in batch)
        if len(self._found) > 4 * MOST_CLASSES:  # in each of three splits, and in none
            raise HowdahError(f"The source has more than {MOST_CLASSES:,} classes; check --label-column.")
        return batch

    def _restored(self, row: list[Any]) -> ImageFile:
        file = ImageFile._make(row)
        # Like a folder beside the splits, a record outside them belongs to no class.
        return file._replace(label=None) if self.splits and not file.split else file


@contextmanager
def listed(source: Location, scratch: Location, columns: ColumnOptions = NO_COLUMNS) -> Iterator[Listing]:
    """List a source. What has no ranges to read is unpacked, once, into `scratch` until the block ends."""
    with ExitStack() as cleanup, tempfile.TemporaryFile() as store, tempfile.TemporaryFile() as record_store:
        records = None if source.require().is_folder else records_in_file(source)
        if not records:
            listing = _list_files(source, scratch, store, cleanup)
            records = records_among(source, listing.container, listing)
        if records:
            with ExitStack() as writing:
                files = records.read(source, columns, Spool(scratch, writing, cleanup))
                listing = RecordListing(source, files, record_store)
        else:
            columns.refuse_columns(source)
        if not listing.count:
            nothing = "no records" if records else "no files, hidden ones aside"
            raise HowdahError(f"{source} holds {nothing}; give a folder or archive of images.")
        yield listing


def _list_files(source: Location, scratch: Location, store: IO[bytes], cleanup: ExitStack) -> Listing:
    status = source.status()
    kind = "folder" if status.is_folder else archive_kind(source)
    if kind == "compressed tar":
        spool = scratch / f"unpacked-{secrets.token_hex(8)}"
        cleanup.callback(spool.delete)
        with spool.writing() as file:
            return Listing(spool, list_tar(source, file), store)
    if kind:
        files = {"folder": _walk, "tar": list_tar, "zip": list_zip}[kind]
        return Listing(source, files(source), store)  # type: ignore[operator]
    return Listing(source.parent, [ImageFile(source.name, status.size, size_problem(status.size))], store)


def source_fingerprint(source: Location, columns: ColumnOptions = NO_COLUMNS) -> str:
    """A cheap digest: of a folder's names and sizes and a sample of its files, or a file's size and ends."""
    is_folder = source.require().is_folder
    records = records_among(source, source, _walk(source)) if is_folder else records_in_file(source)
    if not records:
        return _files_digest(source, _walk(source)) if is_folder else _ends_digest(source, _END_BYTES)
    if records.format == "path_list":
        with listed(source, source.parent, columns) as rows:  # which unpacks nothing
            named = (file._replace(path=f"{file.path} {file.split} {file.label}") for file in rows)
            return _files_digest(source, named)
    parts = [part for part in (*records.parts, *records.others) if part.file.size]
    length = max(_LEAST_END_BYTES, _SAMPLED_FILES * _END_BYTES // (2 * len(parts) + 1))
    digests = sorted((part.file.path, _ends_digest(part.location, min(length, _END_BYTES))) for part in parts)
    return xxhash.xxh3_128_hexdigest(json.dumps(digests).encode())


def _ends_digest(file: Location, length: int) -> str:
    size = file.status().size
    return xxhash.xxh3_128_hexdigest(file.read(0, length) + file.read(max(0, size - length)), size)


def _files_digest(folder: Location, files: Iterable[ImageFile]) -> str:
    total = 0  # a sum, so that the order of the listing does not matter
    sample: list[tuple[int, ImageFile]] = []
    for file in files:
        total += (name := xxhash.xxh3_128_intdigest(ascii(file.path).encode(), file.size))
        (heapq.heappush if len(sample) < _SAMPLED_FILES else heapq.heappushpop)(sample, (name, file))
    # Uncompressed images all have one size, so names and sizes alone would miss two classes swapped.
    for name, file in sample:
        with suppress(OSError):  # packing counts and names a file that cannot be read
            start = b"" if file.problem else file.location(folder).read(0, _END_BYTES)
            total += xxhash.xxh3_128_intdigest(start, name % 2**64)
    return f"{total % 2**128:032x}"


def batched(files: Iterable[ImageFile]) -> Iterator[list[ImageFile]]:
    """Group files so that a group's contents fit in memory."""
    batch: list[ImageFile] = []
    size = 0
    for file in files:
        batch.append(file)
        size += file.size
        if len(batch) == BATCH_FILES or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _walk(folder: Location, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[ImageFile]:
    """Follow links, but not back into a folder that we are inside. `above` holds their real paths."""
    if prefix.count("/") > MOST_NESTING:
        raise too_deep(prefix)
    if folder.is_local:
        real = Path(folder.path).resolve()
        if any(each.is_relative_to(real) for each in above):
            yield ImageFile(prefix.removesuffix("/"), 0, "a link back to a folder that holds it")
            return
        above += (real,)
    for entry in folder.list():
        if is_litter(entry.name):
            continue
        if entry.is_folder:
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", above)
        else:
            yield ImageFile(prefix + entry.name, entry.size, size_problem(entry.size))
