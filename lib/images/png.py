"""Short cuts for plain PNGs, which save a small file the cost of `Image.open` or `Image.save`."""

import struct
import zlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howdah.lib.images.limits import MOST_PIXELS

SIGNATURE = b"\x89PNG\r\n\x1a\n"
# Bit depth, colour type, compression, filter and interlace, as the header has them.
_PLAIN_MODES = {bytes([8, 0, 0, 0, 0]): "L", bytes([8, 2, 0, 0, 0]): "RGB"}
_CRITICAL = {b"IHDR", b"PLTE", b"IDAT"}
_WITHOUT_EFFECT = {b"pHYs", b"gAMA", b"sRGB", b"cHRM", b"tIME", b"bKGD"}


def decode_plain_png(data: bytes) -> Image.Image | None:
    """Decode an 8-bit PNG that has no transparency and no room for a rotation; None for other PNGs.

    Either way the checksums of the pixel data are verified, which Pillow leaves out.
    """
    if not (plain := _plain_parts(data)):
        return None
    mode, size, stream = plain
    return Image.frombytes(mode, size, b"".join(stream), "zip", mode)


def is_plain(data: bytes) -> bool:
    return _plain_parts(data) is not None


def encode_uncompressed_png(pixels: NDArray[np.uint8]) -> bytes:
    """From (H, W, C) pixels. Deflate would shrink a photo little, and take most of the time."""
    height, width, channels = pixels.shape
    rows = np.zeros((height, 1 + width * channels), np.uint8)  # each begins with its filter: none
    rows[:, 1:] = pixels.reshape(height, -1)
    header = struct.pack(">II5B", width, height, 8, 0 if channels == 1 else 2, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows.data, 0), b"IEND"
    return SIGNATURE + b"".join(
        (len(each) - 4).to_bytes(4) + each + zlib.crc32(each).to_bytes(4) for each in chunks
    )


def _plain_parts(data: bytes) -> tuple[str, tuple[int, int], list[memoryview]] | None:
    stream, plain = [], True
    for kind, body in _chunks(data):
        if kind == b"IDAT":
            stream.append(body)
        elif kind != b"IHDR" and kind not in _WITHOUT_EFFECT:
            plain = False
    width, height, form = struct.unpack_from(">II5s", data, 16)
    if not plain or form not in _PLAIN_MODES or not 0 < width * height <= MOST_PIXELS:
        return None
    return _PLAIN_MODES[form], (width, height), stream


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    view, start = memoryview(data), len(SIGNATURE)
    while start + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        if kind == b"IEND":
            return
        end = start + 8 + length
        if kind in _CRITICAL and zlib.crc32(view[start + 4 : end]) != int.from_bytes(view[end : end + 4]):
            raise ValueError("it is cut short or fails its checksum")
        yield kind, view[start + 8 : end]
        start = end + 4
