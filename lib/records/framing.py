"""A TFRecord file is a run of: length (8 bytes), its checksum (4), the record, and its checksum (4)."""

import struct

from google_crc32c import value as crc32c

HEADER = struct.Struct("<8s4s")
CHECKSUM_BYTES = 4


def checksum(data: bytes) -> bytes:
    """CRC32C, masked as TensorFlow does."""
    crc = crc32c(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(CHECKSUM_BYTES, "little")


def is_header(head: bytes) -> bool:
    return checksum(head[:8]) == head[8 : HEADER.size]


def framed(record: bytes) -> bytes:
    length = len(record).to_bytes(8, "little")
    return b"".join((length, checksum(length), record, checksum(record)))
