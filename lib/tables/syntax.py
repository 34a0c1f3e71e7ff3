"""Where rows and cells end in UTF-8 bytes.

A quote opens a cell only at the cell's start, after any padding. Elsewhere it is text, as in 5" pipe.
"""

import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from howdah.lib.tables.limits import MOST_ROW_BYTES

SPACES = " "  # as a separator: any run of spaces and tabs
HIVE = "\x01"
NO_SEPARATOR = "\x1f"  # Arrow needs one, and text does not hold this
PADDING = " \t\r\n\xa0\u2007\u202f\u3000\ufeff"
QUOTINGS = {
    "doubled": rb'[^"]*+(?:""[^"]*+)*+',
    "backslash": rb'[^"\\]*+(?:\\[\s\S][^"\\]*+)*+',
    "none": b"",
}
_LONG_ROW = (
    f"starts a row of over {MOST_ROW_BYTES >> 20} MiB, the limit; "
    "if a quote there is ordinary text, give --quoting none"
)
_OPEN_QUOTE = "starts a row with a quote that never closes; close it, or give --quoting none"
_TEXT_AFTER_QUOTE = (
    "has a quoted cell that goes on after its closing quote; "
    'give --quoting none if quotes are ordinary text, or --quoting backslash if they are written \\"'
)


class BadTextError(Exception):
    """`cause` ends a sentence that begins with the number of the line at byte `offset`."""

    def __init__(self, offset: int, cause: str) -> None:
        self.offset, self.cause = offset, cause


def decoded(text: bytes, offset: int) -> str:
    try:
        return text.decode()
    except UnicodeDecodeError as error:
        cause = "is not UTF-8 text; save the file as UTF-8, or give its --encoding, such as cp1252 or utf-16"
        raise BadTextError(offset + error.start, cause) from None


def line_start(text: bytes, position: int) -> int:
    after_feed = text.rfind(b"\n", 0, position) + 1
    return max(after_feed, text.rfind(b"\r", after_feed, position) + 1)


class Syntax:
    def __init__(self, separator: str, quoting: str) -> None:
        self.separator, self.quoting = separator, quoting
        ends = b" \t\r\n" if separator == SPACES else separator.encode() + b"\r\n"
        padding = bytes(set(b" \t") - set(ends))
        end, inside = re.escape(ends), QUOTINGS[quoting]
        pad = b"[%b]*+" % padding if padding else b""
        self._quoted = re.compile(rb'(?<![^%b])%b"(%b)("%b)?' % (end, pad, inside, pad))
        self._cell = re.compile(rb'(?:%b"(%b)"%b|([^%b]*+))([%b])' % (pad, inside, pad, end, end))
        self._ends = ends
        self._may_touch_quote = np.isin(np.arange(256), list(ends + b'"'))

    def rows(self, text: bytes) -> Iterator[tuple[int, list[str]]]:
        """Each row's offset and trimmed cells. Slow and forgiving: for samples and odd rows."""
        position = 0
        for line in re.finditer(rb"[^\r\n]+(?=[\r\n])", text):
            if line.start() < position:
                continue
            if self._has_quotes(line[0]):
                cells, position = self._quoted_row(text, line.start())
            else:
                cells = line[0].split(None if self.separator == SPACES else self.separator.encode())
            yield line.start(), [decoded(cell, line.start()).strip(PADDING) for cell in cells]

    def blocks(
        self, stream: BinaryIO, start: int, stop: int | None, block_bytes: int
    ) -> Iterator[tuple[int, bytes]]:
        """The offsets and bytes of runs of whole rows. `stream` is at `start`, where a row begins."""
        rest = b""
        for chunk in chunks(stream, None if stop is None else stop - start, block_bytes):
            block, rest = self.split(rest + chunk, start)
            if block:
                yield start, block
            start += len(block)
        if rest:
            block, rest = self.split(rest + b"\n", start)
            if rest:
                raise BadTextError(start + len(block), _OPEN_QUOTE)
            yield start, block

    def split(self, text: bytes, offset: int) -> tuple[bytes, bytes]:
        """The whole rows, and the unfinished one. `text` begins a row, at `offset` in the file."""
        end = line_start(text, len(text) - text.endswith(b"\r"))  # its line feed may be yet to come
        if self._has_quotes(text):
            quotes = self._tidy_quotes(text, end)
            if quotes is None:
                quotes = np.fromiter(self._outer_quotes(text, end, offset), np.int64)
            while (count := np.searchsorted(quotes, end)) % 2:
                end = line_start(text, quotes[count - 1])
        if len(text) - end > MOST_ROW_BYTES:
            raise BadTextError(offset + end, _LONG_ROW)
        return text[:end], text[end:]

    def standard(self, block: bytes) -> bytes:
        """The same cells on the same lines, as RFC 4180 has them, after an added empty line."""
        text = b"\n" + block
        if self.separator != SPACES and not self._has_quotes(text):
            return text
        text = _with_line_feeds(text)
        if not self._has_quotes(text):
            return _squeezed(text)
        if self.separator != SPACES and self._tidy_quotes(text, len(text)) is not None:
            return text
        parts = self._quoted.split(text)  # between, inside, closing, between...
        if self.separator == SPACES:
            parts[::3] = map(_squeezed, parts[::3])
        if self.quoting == "backslash":
            parts[1::3] = (self._unescaped(inside).replace(b'"', b'""') for inside in parts[1::3])
        del parts[2::3]
        return b'"'.join(parts)

    def _has_quotes(self, text: bytes) -> bool:
        return self.quoting != "none" and b'"' in text

    def _tidy_quotes(self, text: bytes, end: int) -> np.ndarray | None:
        """Every quote's position, if they open and close in turn, with no padding: the usual case."""
        if self.quoting != "doubled":
            return None
        codes = np.frombuffer(text, np.uint8, end)
        quotes = np.flatnonzero(codes == ord('"'))
        # Before the first byte comes, by wrapping, the last: a line end.
        neighbours = codes.take(quotes[::2] - 1), codes.take(quotes[1::2] + 1)
        return quotes if all(self._may_touch_quote.take(each).all() for each in neighbours) else None

    def _outer_quotes(self, text: bytes, end: int, offset: int) -> Iterator[int]:
        for cell in self._quoted.finditer(text, 0, end):
            yield cell.start(1) - 1
            if cell[2]:
                if text[cell.end()] not in self._ends:
                    raise BadTextError(offset + cell.start(), _TEXT_AFTER_QUOTE)
                yield cell.start(2)

    def _quoted_row(self, text: bytes, position: int) -> tuple[list[bytes], int]:
        cells = []
        while cell := self._cell.match(text, position):
            position = cell.end()
            if cell[1] is not None:
                cells.append(_with_line_feeds(self._unescaped(cell[1])))
            elif cell[2] or self.separator != SPACES:
                cells.append(cell[2])
            if cell[3] in b"\r\n":
                break
        return cells, position

    def _unescaped(self, inside: bytes) -> bytes:
        if self.quoting == "backslash":
            return re.sub(rb'\\(["\\])', rb"\1", inside)
        return inside.replace(b'""', b'"')


def chunks(stream: BinaryIO, length: int | None, chunk_bytes: int) -> Iterator[bytes]:
    while chunk := stream.read(chunk_bytes if length is None else min(chunk_bytes, length)):
        yield chunk
        if length is not None:
            length -= len(chunk)


def first_lines(stream: BinaryIO, most_bytes: int) -> bytes:
    """Whole lines, the last of them ended too."""
    text = b"".join(chunks(stream, most_bytes, most_bytes))
    return text + b"\n" if len(text) < most_bytes else text[: line_start(text, len(text))]


def _with_line_feeds(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _squeezed(text: bytes) -> bytes:
    text = text.replace(b"\t", b" ")
    while b"  " in text:
        text = text.replace(b"  ", b" ")
    return text.replace(b" \n", b"\n").replace(b"\n ", b"\n")
