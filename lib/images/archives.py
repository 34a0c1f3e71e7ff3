"""List tar and zip archives as byte ranges. Nothing is ever extracted under a member's name."""

import gzip
import lzma
import posixpath
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from typing import Any, BinaryIO, Self

from howdah.lib.errors import HowdahError
from howdah.lib.images import limits
from howdah.lib.images.files import ImageFile, size_problem
from howdah.lib.images.layout import is_litter
from howdah.lib.images.zips import MOST_HEADER_BYTES, ZipMember, zip_members
from howdah.lib.storage import Location

GZIP_SIGNATURE = b"\x1f\x8b"
_COPIED_BYTES = 1 << 20
_BZIP2_FAULT = "Invalid data stream"  # a bare OSError, like those of the store


def archive_kind(source: Location) -> str | None:
    head = source.read(0, tarfile.BLOCKSIZE)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    if head.startswith((GZIP_SIGNATURE, b"BZh", b"\xfd7zXZ")):
        return "compressed tar"
    return "tar" if head[257:262] == b"ustar" else None


def list_zip(source: Location) -> Iterator[ImageFile]:
    size, expanded = source.status().size, 0
    with _checked(source), source.open() as file:
        for member, following in pairwise(chain(zip_members(file), [None])):
            assert member
            expanded += member.size
            check_expansion(source, size, expanded)
            if (path := _relative(member.name)) and not member.name.endswith("/"):
                # Only its own header tells a member's length. Ending at the next lets reads be joined.
                end = following.offset if following and following.offset > member.offset else size
                span = member.offset, min(end - member.offset, MOST_HEADER_BYTES + member.stored_size)
                zipped = member.method, member.checksum
                yield ImageFile(path, member.size, _zip_problem(member, size), span, zipped)


def _zip_problem(member: ZipMember, archive_size: int) -> str | None:
    if member.offset + member.stored_size > archive_size:
        return "damaged in the archive"
    if member.encrypted:
        return "encrypted; unpack the archive first"
    if member.method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "compressed by another method than deflate; unpack the archive first"
    return size_problem(member.size) or size_problem(member.stored_size)


def list_tar(source: Location, spool: BinaryIO | None = None) -> Iterator[ImageFile]:
    """With a `spool`, copy the members there and refer to that: a compressed tar has no ranges to read."""
    size, spooled = source.status().size, 0
    with (
        _checked(source),
        source.open() as file,
        tarfile.open(fileobj=file, tarinfo=_StrictMember) as archive,
    ):
        stream: Any = archive.fileobj
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # or tarfile keeps them all
            check_expansion(source, size, archive.offset)
            if member.isdir() or not (path := _relative(member.name)):
                continue
            if problem := _tar_problem(member):
                yield ImageFile(path, member.size, problem)
            elif spool is None:
                yield ImageFile(path, member.size, span=(member.offset_data, member.size))
            else:
                for start in range(0, member.size, _COPIED_BYTES):
                    spool.write(stream.read(min(_COPIED_BYTES, member.size - start)))
                yield ImageFile(path, member.size, span=(spooled, member.size))
                spooled += member.size
        while spool is not None and stream.read(_COPIED_BYTES):  # the checksum comes last
            check_expansion(source, size, stream.tell())


def _tar_problem(member: tarfile.TarInfo) -> str | None:
    if not member.isfile() or member.issparse():
        return "a link or special file in an archive"
    return size_problem(member.size)


class _StrictMember(tarfile.TarInfo):
    """`tarfile` takes a cut or garbled header for the archive's end, and reads a header of any size."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(error) from error

    def _proc_member(self, archive: tarfile.TarFile) -> Self:
        if self.size < 0 or (not self.isfile() and self.size > limits.MOST_TAR_HEADER_BYTES):
            raise tarfile.ReadError("oversized header")
        return super()._proc_member(archive)  # type: ignore[misc]


def _relative(name: str) -> str | None:
    """The member's path below the archive's top, or None if it is litter."""
    path = posixpath.normpath("/" + name).lstrip("/")
    parts = path.split("/")
    if len(parts) > limits.MOST_NESTING + 1:
        raise too_deep(path)
    return None if any(map(is_litter, parts)) else path


def too_deep(path: str) -> HowdahError:
    return HowdahError(f"{path[:200]!r} is more than {limits.MOST_NESTING} folders deep; flatten the source.")


def check_expansion(source: Location | str, size: int, expanded: int) -> None:
    if expanded > max(limits.FREE_EXPANSION_BYTES, limits.MOST_EXPANSION * size):
        raise HowdahError(
            f"{source} unpacks to more than {limits.MOST_EXPANSION} times its size; "
            "if you trust it, unpack it and give the folder."
        )


@contextmanager
def _checked(source: Location) -> Iterator[None]:
    faults = tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error
    try:
        yield
    except (*faults, EOFError, struct.error, OSError) as error:
        if not isinstance(error, faults) and isinstance(error, OSError) and str(error) != _BZIP2_FAULT:
            raise
        raise HowdahError(
            f"{source} is cut short, damaged, or not a tar or zip archive; copy or make it again."
        ) from error
