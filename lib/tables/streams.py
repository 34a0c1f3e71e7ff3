"""A text file's bytes: unpacked, and in UTF-8."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import pyarrow as pa

from howdah.lib.errors import HowdahError
from howdah.lib.storage import Location

UTF_8 = "utf-8"
# Python counts these among its encodings. No file is in one, and some take quadratic time.
_NOT_FOR_FILES = ("idna", "punycode", "raw-unicode-escape", "unicode-escape")
_SIGNATURES = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)", "zstd": rb"\x28\xb5\x2f\xfd"}


def compression_of(location: Location) -> str | None:
    start = location.read(0, 10)
    codec = next((codec for codec, signature in _SIGNATURES.items() if re.match(signature, start)), None)
    # Hadoop's default codec writes zlib, whose signature can be text. Arrow's gzip reads it.
    return codec or ("gzip" if location.name.endswith(".deflate") else None)


def encoding_named(name: str) -> str:
    with suppress(LookupError, ValueError):  # the latter from `undefined`, and from a name with a NUL
        "".encode(name)
        if (usual := codecs.lookup(name).name) not in _NOT_FOR_FILES:
            return usual.removesuffix("-sig")
    raise HowdahError(f"{name!r} is not an encoding of files; give one such as cp1252 or utf-16.")


@contextmanager
def opened(location: Location, compression: str | None, encoding: str, start: int = 0) -> Iterator[BinaryIO]:
    """The text from byte `start` on. Offsets count bytes of the text, not of a packed file."""
    with location.open() as file:
        if not compression and encoding == UTF_8:
            file.seek(start)
            yield file
            return
        try:
            unpacked = pa.input_stream(file, compression=compression)
            with io.BufferedReader(pa.transcoding_input_stream(unpacked, encoding, UTF_8)) as stream:
                stream.read(start)
                yield stream
        except UnicodeError:
            raise HowdahError(f"{location} is not {encoding} text; give its own --encoding.") from None
        except OSError as error:
            if error.errno:  # the store's, not the codec's
                raise
            raise HowdahError(f"{location} is cut short or damaged ({error}); copy it again.") from None


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")
