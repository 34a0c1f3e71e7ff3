"""A path on some store."""

import json
import os
import posixpath
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Self

from howdah.lib.errors import HowdahError
from howdah.lib.storage import schemes
from howdah.lib.storage.store import Chunk, Entry, Store

HIDDEN = ".howdah-"


@dataclass(frozen=True)
class Location:
    """`str(location)` parses back to the same place from any working folder."""

    store: Store
    origin: str  # such as "hdfs://namenode:8020"; empty for local files
    path: str

    @classmethod
    def parse(cls, text: "str | os.PathLike[str] | Location") -> "Location":
        if isinstance(text, Location):
            return text
        origin, path = schemes.split(os.fspath(text))
        return cls(schemes.store_at(origin), origin, path)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process needs a connection of its own."""
        return Location.parse, (str(self),)

    def __str__(self) -> str:
        return self.origin + self.path

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=posixpath.join(self.path, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        return replace(self, path=posixpath.dirname(self.path))

    @property
    def is_local(self) -> bool:
        return not self.origin

    def is_within(self, folder: "Location") -> bool:
        inner, outer = (
            Path(os.path.realpath(each.path) if each.is_local else each.path) for each in (self, folder)
        )
        return self.origin == folder.origin and inner.is_relative_to(outer)

    def read(self, offset: int = 0, length: int | None = None) -> bytes:
        return self.store.read(self.path, offset, length)

    def read_json(self) -> Any:
        return json.loads(self.read())

    def open(self) -> BinaryIO:
        return self.store.open(self.path)

    def write(self, *chunks: Chunk, durable: bool = True) -> None:
        """Make the file appear whole, or raise `FileExistsError`. Never creates the parent folder.

        With `durable=False` it may return before the bytes would survive a crash.
        """
        with self.staged(durable=durable) as draft:
            self.store.write(draft.path, chunks, durable)

    def write_json(self, value: Any) -> None:
        self.write(json.dumps(value, indent=1).encode())

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        """Stream a file that appears, whole, when the block ends without an error."""
        with self.staged() as draft, self.store.create(draft.path) as file:
            yield file

    @contextmanager
    def staged(self, *, durable: bool = True) -> Iterator[Self]:
        """Yield a hidden sibling name, and rename what was made there to this one. Leaves no litter."""
        draft = self.parent.new_hidden_name()
        try:
            yield draft
            self.store.rename(draft.path, self.path, durable)
        except BaseException as error:
            with suppress(OSError, HowdahError):  # The first error is the one that explains.
                draft.delete()
            if isinstance(error, OSError) and error.filename == str(draft):
                error.filename = str(self)
            raise

    def rename(self, target: "Location", durable: bool = True) -> None:
        """Raises `FileExistsError` if anything is at `target`, even an empty folder."""
        if target.origin != self.origin:
            raise ValueError(f"cannot rename {self} to {target}, which is on another store")
        self.store.rename(self.path, target.path, durable)

    def copy_to(self, target: "Location") -> None:
        """Stream this file into a new one, which may be on another store."""
        with self.open() as reading, target.writing() as writing:
            shutil.copyfileobj(reading, writing)

    def list(self) -> Iterator[Entry]:
        """The folder's entries, in no set order."""
        return self.store.list(self.path)

    def status(self) -> Entry:
        return self.store.status(self.path)

    def exists(self) -> bool:
        try:
            self.status()
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def require(self) -> Entry:
        """The status of a path that the user gave."""
        if not self.exists():
            raise HowdahError(f"{self} does not exist; check the path.")
        return self.status()

    def require_free(self) -> None:
        """For a destination that the user gave."""
        if self.exists():
            raise HowdahError(f"{self} exists already; choose another name, or remove it first.")

    def require_outside(self, source: "Location") -> None:
        if self.is_within(source):
            raise HowdahError(f"{self} would lie inside its data; name a folder outside it.")

    def new_hidden_name(self) -> Self:
        """A free name in this folder, for something that will be renamed or removed."""
        return self / f"{HIDDEN}{secrets.token_hex(8)}"

    def make_folder(self) -> None:
        self.store.make_folder(self.path)

    def delete(self) -> None:
        self.store.delete(self.path)


Place = str | os.PathLike[str] | Location
