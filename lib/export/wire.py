"""Fields of a protobuf message, as bytes. A message is its fields, one after another."""

import struct
from functools import lru_cache

_VARINT, _SIZED, _FIXED_32 = 0, 2, 5

Value = int | float | str | bytes  # bytes may be a message


def field(number: int, *values: Value) -> bytes:
    """Several values make a repeated field."""
    return b"".join([piece for value in values for piece in _pieces(number, value)])


def opening(number: int, length: int) -> bytes:
    """What goes before so many bytes. With it, a large value need not be copied at each depth."""
    return _varint(number << 3 | _SIZED) + _varint(length)


def _pieces(number: int, value: Value) -> tuple[bytes, bytes]:
    if isinstance(value, int):
        return _varint(number << 3 | _VARINT), _varint(value % 2**64)
    if isinstance(value, float):
        return _varint(number << 3 | _FIXED_32), struct.pack("<f", value)
    content = value.encode() if isinstance(value, str) else value
    return opening(number, len(content)), content


@lru_cache(maxsize=1024)
def _varint(value: int) -> bytes:
    digits = bytearray()
    while value > 0x7F:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    digits.append(value)
    return bytes(digits)
