"""Bare pixels from a record, made into an image file, so that they take the same way as every other image."""

import io
import re

import numpy as np
from PIL import Image

# Height and width as stored, and the order: L, RGB, RGBA, BGR, BGRA, "planes" (RGB) or "transposed" (grey).
RawPixels = tuple[int, int, str]

_PLAIN_PNM = re.compile(rb"P([56])\n([1-9]\d{0,3}) ([1-9]\d{0,3})\n255\n")


def as_image_file(data: bytes, height: int, width: int, order: str) -> bytes:
    if order.endswith("A"):  # PNM has no transparency
        file = io.BytesIO()
        Image.frombytes("RGBA", (width, height), data, "raw", order).save(file, "PNG", compress_level=0)
        return file.getvalue()
    if order == "planes":
        data = np.frombuffer(data, np.uint8).reshape(3, -1).T.tobytes()
    elif order == "BGR":
        data = np.frombuffer(data, np.uint8).reshape(-1, 3)[:, ::-1].tobytes()
    elif order == "transposed":
        data, height, width = np.frombuffer(data, np.uint8).reshape(height, width).T.tobytes(), width, height
    return b"P%d\n%d %d\n255\n%b" % (5 if len(data) == height * width else 6, width, height, data)


def decode_plain_pnm(data: bytes) -> np.ndarray | None:
    """(H, W, C) pixels of a file such as `as_image_file` makes, at a fraction of `Image.open`'s cost."""
    if not (header := _PLAIN_PNM.match(data)):
        return None
    height, width, channels = int(header[3]), int(header[2]), 1 if header[1] == b"5" else 3
    if len(data) - header.end() != height * width * channels:
        return None
    return np.frombuffer(data, np.uint8, offset=header.end()).reshape(height, width, channels)
