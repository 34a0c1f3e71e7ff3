"""The one reader of delimited text: CSV, TSV, Hive's text and their kin."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple, Self

import pyarrow as pa

from howdah.lib.errors import HowdahError
from howdah.lib.storage import Location, Place
from howdah.lib.tables import streams
from howdah.lib.tables.dialect import Dialect
from howdah.lib.tables.limits import MOST_ROW_BYTES
from howdah.lib.tables.parsing import Block, BlockParser
from howdah.lib.tables.sniffing import SAMPLE_BYTES, Choices, sniff
from howdah.lib.tables.syntax import BadTextError, Syntax, chunks, first_lines, line_start

PIECE_BYTES = 64 << 20
BLOCK_BYTES = 1 << 20
_BLOCK_BYTES_A_COLUMN = 512  # Each column of a block has a fixed cost, so wide tables take larger blocks.
_EXAMPLES = 5
_EMPTY = "a row with no values"


class Piece(NamedTuple):
    """The rows that end in this range of bytes. The last piece has no `stop`."""

    start: int
    stop: int | None


@dataclass
class Skipped:
    """The rows that did not fit the table, such as a footer."""

    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, block: Block) -> None:
        self.count += len(block.misfits)
        self.examples += map(str, block.misfits[: _EXAMPLES - len(self.examples)])

    def add_empty(self, block: Block) -> None:
        self.count += block.empty
        if block.empty and _EMPTY not in self.examples:
            self.examples = [*self.examples, _EMPTY][:_EXAMPLES]


@dataclass(frozen=True)
class DelimitedText:
    """A driver calls `open`. A task builds this from the location and `Dialect.from_json`."""

    location: Location
    dialect: Dialect

    @classmethod
    def open(
        cls,
        location: Place,
        header: bool | None = None,
        separator: str | None = None,
        *,
        quoting: str | None = None,
        skip_lines: int | None = None,
        encoding: str = streams.UTF_8,
        sample_bytes: int = SAMPLE_BYTES,
    ) -> Self:
        """Work out from the file's start whatever is left as None."""
        location, encoding = Location.parse(location), streams.encoding_named(encoding)
        choices = Choices(header, separator, quoting, skip_lines)
        if location.require().is_folder:
            raise HowdahError(f"{location} is a folder; name a file in it.")
        compression = streams.compression_of(location)
        with streams.opened(location, compression, encoding) as stream:
            lines = first_lines(stream, sample_bytes)
        try:
            return cls(location, sniff(lines, compression, encoding, choices))
        except BadTextError as error:
            raise _refusal(location, streams.count_lines(lines[: error.offset]), error) from None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.dialect.columns

    @property
    def has_header(self) -> bool:
        return bool(self.dialect.header)

    def pieces(self, piece_bytes: int = PIECE_BYTES) -> list[Piece]:
        """Between them, in order, they hold each row once. Only uncompressed UTF-8 has more than one."""
        start = self.dialect.start
        if self.dialect.compression or self.dialect.encoding != streams.UTF_8:
            return [Piece(start, None)]
        cuts = range(start + piece_bytes, self.location.status().size, piece_bytes)
        return list(map(Piece, [start, *cuts], [*cuts, None]))

    def batches(self, skipped: Skipped) -> Iterator[pa.RecordBatch]:
        """The rows that fit. The others are counted in `skipped`."""
        for block in self.blocks(Piece(self.dialect.start, None)):
            skipped.add(block)
            if block.batch:
                yield block.batch

    def blocks(self, piece: Piece) -> Iterator[Block]:
        """Cells are trimmed strings, never null."""
        parser = BlockParser(self.dialect)
        with self.naming_lines():
            start = self._row_start(parser.syntax, piece.start)
            stop = None if piece.stop is None else self._row_start(parser.syntax, piece.stop)
            held: list[Block] = []  # from a row of totals on, until a later row shows that it is not the last
            for block in self._parsed(parser, start, stop):
                if block.batch:
                    yield from held
                    held = []
                if held or parser.may_end_in_footer(block):
                    held.append(block)
                else:
                    yield block
            if held and (stop is None or not any(each.batch for each in self._parsed(parser, stop, None))):
                held[0] = held[0].without_footer()
            yield from held

    def texts(self, piece: Piece) -> Iterator[tuple[int, bytes]]:
        """The offsets and bytes of runs of whole rows, for a caller that parses them itself."""
        syntax = Syntax(self.dialect.separator, self.dialect.quoting)
        start = self._row_start(syntax, piece.start)
        return self._texts(syntax, start, None if piece.stop is None else self._row_start(syntax, piece.stop))

    def line_at(self, offset: int) -> int:
        """The number, from 1, of the line that holds this byte. It reads all the text before it."""
        lines, last = 1, b""
        with self._opened(0) as stream:
            for chunk in chunks(stream, offset, BLOCK_BYTES):
                lines += streams.count_lines(last + chunk) - streams.count_lines(last)
                last = chunk[-1:]
        return lines

    def _parsed(self, parser: BlockParser, start: int, stop: int | None) -> Iterator[Block]:
        return (parser.parse(text, offset) for offset, text in self._texts(parser.syntax, start, stop))

    def _texts(self, syntax: Syntax, start: int, stop: int | None) -> Iterator[tuple[int, bytes]]:
        block_bytes = max(BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN * self.dialect.width)
        with self._opened(start) as stream:
            yield from syntax.blocks(stream, start, stop, block_bytes)

    def _row_start(self, syntax: Syntax, offset: int) -> int:
        """Where the row that is unfinished at `offset` begins.

        A line some way back begins either inside quotes or outside. Both are followed to `offset`.
        The wrong one soon breaks the syntax or the limit on a row, or falls into step with the right
        one. If neither happens, we go further back, at worst to the first row.

        The piece before fails unless it ends outside quotes, so no cut can be silently wrong.
        """
        reach = 2 * MOST_ROW_BYTES
        while offset - reach > self.dialect.start:
            lead = self.location.read(offset - reach, MOST_ROW_BYTES // 2)
            answers = set()
            if line := line_start(lead, len(lead)):
                for opening in (b"", b'"'):
                    with suppress(BadTextError):
                        answers.add(self._follow(syntax, opening, offset - reach + line, offset))
            if len(answers) == 1:
                return answers.pop()
            reach *= 4
        return self._follow(syntax, b"", self.dialect.start, offset)

    def _follow(self, syntax: Syntax, rest: bytes, start: int, stop: int) -> int:
        if start < stop:
            with self._opened(start) as stream:
                for chunk in chunks(stream, stop - start, BLOCK_BYTES):
                    _, rest = syntax.split(rest + chunk, start - len(rest))
                    start += len(chunk)
        return stop - len(rest)

    def _opened(self, start: int) -> AbstractContextManager[BinaryIO]:
        return streams.opened(self.location, self.dialect.compression, self.dialect.encoding, start)

    @contextmanager
    def naming_lines(self) -> Iterator[None]:
        """Lines are counted only when one must be named."""
        try:
            yield
        except BadTextError as error:
            raise _refusal(self.location, self.line_at(error.offset) - 1, error) from None


def _refusal(location: Location, lines_before: int, error: BadTextError) -> HowdahError:
    return HowdahError(f"Line {lines_before + 1} of {location} {error.cause}.")
