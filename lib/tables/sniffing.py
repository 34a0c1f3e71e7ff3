"""Work out a file's dialect from its first rows."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import NamedTuple

from howdah.lib.errors import HowdahError
from howdah.lib.tables.dialect import TOTALS, Dialect, is_bare_total
from howdah.lib.tables.headers import column_names, is_header, is_units, usual_kind
from howdah.lib.tables.limits import MOST_COLUMNS, MOST_LINES_ABOVE, MOST_ROW_BYTES
from howdah.lib.tables.syntax import HIVE, NO_SEPARATOR, QUOTINGS, SPACES, BadTextError, Syntax, decoded

SAMPLE_BYTES = 3 * MOST_ROW_BYTES
SEPARATORS = {
    "ctrl-a": HIVE,
    "tab": "\t",
    "semicolon": ";",
    "bar": "|",
    "comma": ",",
    "spaces": SPACES,
    "none": NO_SEPARATOR,
}
_SAMPLE_ROWS = 2 * MOST_LINES_ABOVE
_ENOUGH_BYTES = 128 << 10
_ROWS_JUDGED = 100
_CELLS_JUDGED = 20
_EXCEL_HINT = re.compile(rb'"?sep=([^\r\n])"?[,;\t ]*(?:\r\n?|\n)', re.IGNORECASE)
_COMMENTS = re.compile(rb'(?:(?:"?(?:#[# ]|[/%]{2} |% )[^\r\n]*+|#|[ \t]*+)(?:\r\n?|\n))*+')
_ESCAPED_QUOTE = re.compile(rb'\\"[^\s,;|"]')


@dataclass(frozen=True)
class Choices:
    """What the user settled. None leaves it to be worked out."""

    header: bool | None = None
    separator: str | None = None
    quoting: str | None = None
    skip_lines: int | None = None

    def __post_init__(self) -> None:
        if self.quoting not in (None, *QUOTINGS):
            raise HowdahError(f"--quoting must be one of {', '.join(QUOTINGS)}, not {self.quoting!r}.")
        if not 0 <= (self.skip_lines or 0) <= MOST_LINES_ABOVE:
            raise HowdahError(f"--skip-lines must be from 0 to {MOST_LINES_ABOVE:,}.")


class Row(NamedTuple):
    offset: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def extent(self) -> int:
        return next(len(self.cells) - index for index, cell in enumerate(reversed(self.cells)) if cell)

    def may_be_title(self, fullest: int) -> bool:
        return 2 * self.filled <= fullest or self.cells[0].startswith("#") or self.cells[0].endswith(":")


class Reading:
    """The sample's rows under one separator."""

    def __init__(self, text: bytes, start: int, separator: str, quoting: str | None) -> None:
        if quoting is None:
            quoting = (
                "none" if separator == HIVE else "backslash" if _ESCAPED_QUOTE.search(text) else "doubled"
            )
        self.syntax = Syntax(separator, quoting)
        self.rows = _sampled(self.syntax, text, start)
        split = [row for row in self.rows if len(row.cells) > 1]
        if self.rows and len(self.rows[0].cells) == 1 and 2 * len(split) < len(self.rows_from(split)):
            split = []
        widths = Counter(len(row.cells) for row in split)
        self.width = max(widths, key=lambda width: (widths[width], width == len(split[0].cells)), default=1)
        extent = max((row.extent for row in self.rows if len(row.cells) == self.width), default=1)
        self.fitting = [row for row in self.rows if len(row.cells) >= extent and row.extent <= self.width]

    def rows_from(self, some: list[Row]) -> list[Row]:
        return [row for row in self.rows if some and row.offset >= some[0].offset]

    @property
    def is_table(self) -> bool:
        return sum(row.filled > 1 for row in self.fitting) >= min(2, max(1, len(self.rows) - 1))

    @property
    def merit(self) -> tuple[int, int]:
        """A wrong separator gives uneven rows, or leaves quotes inside the cells."""
        return len(self.fitting) - len(self.rows), -sum('"' in "".join(row.cells) for row in self.fitting)

    def has_header_at(self, index: int) -> bool | None:
        first, *below = (row.cells for row in self.fitting[index : index + _ROWS_JUDGED])
        return self.syntax.separator != HIVE and is_header(first, below[self.has_units_under(index) :])

    def has_units_under(self, index: int) -> bool:
        header, *below = self.fitting[index : index + _ROWS_JUDGED]
        if not below or below[0].cells == header.cells:
            return False
        return is_units(below[0].cells, [row.cells for row in below[1:] if row.cells != header.cells])


def sniff(text: bytes, compression: str | None, encoding: str, choices: Choices) -> Dialect:
    """`text` is the file's first whole lines."""
    if b"\0" in text[:4096]:
        cause = "is not plain text; export the table as CSV, or give its --encoding, such as utf-16"
        raise BadTextError(text.index(b"\0"), cause)
    decoded(text, 0)
    top = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    hint = _EXCEL_HINT.match(text, top)
    separator = choices.separator or (hint[1].decode() if hint else None)
    if choices.skip_lines is None:
        top = hint.end() if hint else top
        start = _COMMENTS.match(text, top).end()  # type: ignore[union-attr]
    else:
        start = top + sum(map(len, text[top:].splitlines(keepends=True)[: choices.skip_lines]))
    reading = _best_reading(text, start, separator, choices.quoting)
    if not reading.fitting:
        cause = f"starts no table: the file has no rows, or its first is over {MOST_ROW_BYTES >> 20} MiB"
        raise BadTextError(0, cause)
    if reading.width > MOST_COLUMNS:
        cause = f"has {reading.width:,} columns, and the limit is {MOST_COLUMNS:,}; leave some out"
        raise BadTextError(reading.fitting[0].offset, cause)

    if choices.skip_lines is None:
        _drop_padded_titles(reading, choices)
        _adopt_commented_header(reading, text[:start], top, choices)
    elif reading.fitting[0] != reading.rows[0]:
        reading.width = len(reading.rows[0].cells)
        reading.fitting = [
            reading.rows[0],
            *(row for row in reading.rows[1:] if len(row.cells) == reading.width),
        ]
    return _dialect(reading, text, top, _has_header(reading, choices), compression, encoding)


def _sampled(syntax: Syntax, text: bytes, start: int) -> list[Row]:
    rows = []
    filled = (Row(start + offset, cells) for offset, cells in syntax.rows(text[start:]) if any(cells))
    for row in islice(filled, _SAMPLE_ROWS):
        rows.append(row)
        if row.offset - start > _ENOUGH_BYTES and len(rows) >= 20:
            break
    return rows


def _best_reading(text: bytes, start: int, separator: str | None, quoting: str | None) -> Reading:
    if separator:
        return Reading(text, start, _separator_named(separator), quoting)
    readings = [Reading(text, start, each, quoting) for each in f"{HIVE}\t;|," if each.encode() in text]
    tables = [reading for reading in readings if reading.is_table]
    if tables:
        best = max(reading.merit for reading in tables)
        return _among_equals([reading for reading in tables if reading.merit == best])
    spaced = Reading(text, start, SPACES, quoting)
    if _is_spaced_table(spaced):
        return spaced
    # A separator that ends each row, or an empty second column, still shows what the separator is.
    marked = (reading for reading in readings if reading.rows and len(reading.rows[0].cells) > 1)
    return next(marked, None) or Reading(text, start, ",", quoting)


def _separator_named(name: str) -> str:
    separator = SEPARATORS.get(name.lower(), name.replace("\\t", "\t"))
    if len(separator.encode()) != 1 or separator in '"\r\n\0':
        raise HowdahError(f"--separator must be one ASCII character or one of {', '.join(SEPARATORS)}.")
    return separator


def _among_equals(readings: list[Reading]) -> Reading:
    best, *others = readings
    separators = [reading.syntax.separator for reading in readings]
    if separators[0] == "\t" and "," in separators and all(_ends_cells(row, ",") for row in best.fitting):
        return readings[-1]
    if not others or separators[0] in (HIVE, "\t"):
        return best
    last = best.fitting[-1]
    if separators == [";", ","] and not any(re.search(r"\D,|,\D", cell) for cell in last.cells):
        return best  # decimal commas
    names = " or ".join(name for name, separator in SEPARATORS.items() if separator in separators)
    raise BadTextError(last.offset, f"could be split at more than one mark; give --separator {names}")


def _ends_cells(row: Row, mark: str) -> bool:
    return all(cell.endswith(mark) for cell in row.cells[:-1])


def _is_spaced_table(reading: Reading) -> bool:
    """Words with spaces between them are one column, unless numbers or paths stand apart."""
    if not reading.is_table or len(reading.fitting) < 0.8 * len(reading.rows_from(reading.fitting)):
        return False
    columns = zip_longest(*(row.cells for row in reading.fitting[-_ROWS_JUDGED:][1:]), fillvalue="")
    kinds = [usual_kind(cells) for cells in columns]
    is_one_path = kinds[-1:] == ["path"] and kinds.count("path") == 1
    is_titled = reading.fitting[0] != reading.rows[0] and not reading.has_header_at(0)
    return ("number" in kinds or "path" in kinds) and not is_one_path and not is_titled


def _drop_padded_titles(reading: Reading, choices: Choices) -> None:
    """A spreadsheet gives a title as many cells as the table, most of them empty."""
    rows = reading.fitting
    fullest = max(row.filled for row in rows)
    index = next((index for index, row in enumerate(rows) if not row.may_be_title(fullest)), 0)
    if not index:
        return
    found = reading.has_header_at(index)
    is_sparse = rows[0].cells[0] and 2 * rows[0].filled <= fullest
    if found or (found is None and choices.header and is_sparse):
        del rows[:index]
    elif is_sparse and choices.header is None and reading.has_header_at(0):
        raise BadTextError(rows[0].offset, "could be a title or column names; give --skip-lines or --header")


def _adopt_commented_header(reading: Reading, above: bytes, top: int, choices: Choices) -> None:
    """NumPy writes the names as a last comment, `# x,y,z`."""
    comment = re.search(rb"# +([^\r\n]+)(?:\r\n?|\n)\Z", above[max(top, len(above) - MOST_ROW_BYTES) :])
    if not comment or reading.width == 1 or choices.header is False or reading.has_header_at(0):
        return
    below = [row.cells for row in reading.fitting[:_ROWS_JUDGED]]
    for _, cells in reading.syntax.rows(comment[1] + b"\n"):
        if len(cells) == reading.width and (choices.header or is_header(cells, below)):
            reading.fitting.insert(0, Row(len(above) - len(comment[0]), cells))


def _has_header(reading: Reading, choices: Choices) -> bool:
    first = reading.fitting[0]
    found = reading.has_header_at(0)
    above = [row for row in reading.rows if row.offset < first.offset and not row.cells[0].startswith("#")]
    if len(above) > MOST_LINES_ABOVE:
        raise BadTextError(first.offset, "is the first that splits into columns; give the --separator")
    if above and not found and (choices.header is None or above[-1].filled > 1):
        cause = (
            f"does not have the {reading.width} cells of the rows below it; "
            "mend it, give --skip-lines to pass over a title, or give the --separator"
        )
        raise BadTextError(above[-1].offset, cause)
    if choices.header is not None:
        return choices.header
    if found is None:
        raise BadTextError(first.offset, "could be column names or data; give --header or --no-header")
    return found


def _worded(rows: list[list[str]], kept: list[int]) -> tuple[int, ...]:
    usual = [row for row in rows[:_ROWS_JUDGED] if row[kept[0]] not in TOTALS]
    columns = {index: [row[index] for row in usual] for index in kept[:_CELLS_JUDGED]}
    return tuple(
        index
        for index, cells in columns.items()
        if 2 * cells.count("") <= len(cells) and usual_kind(cells) not in ("number", "time")
    )


def _dialect(
    reading: Reading, text: bytes, top: int, has_header: bool, compression: str | None, encoding: str
) -> Dialect:
    first, syntax = reading.fitting[0], reading.syntax
    cells = zip_longest(*(row.cells for row in reading.fitting), fillvalue="")
    kept = [index for index, column in enumerate(cells) if any(column)]
    if syntax.separator == HIVE:
        kept = list(range(reading.width))
    elif not has_header:
        kept = list(range(kept[0], kept[-1] + 1))
    header = tuple((first.cells + [""] * reading.width)[index] for index in kept) if has_header else ()
    start, units = first.offset, tuple[str, ...]()
    if has_header and reading.has_units_under(0):
        under = reading.fitting[1]
        units = tuple((under.cells + [""] * reading.width)[index] for index in kept)
        # Past a row that does not fit, the parser drops it in its place, and the other is still counted.
        if not any(first.offset < row.offset < under.offset for row in reading.rows):
            start = under.offset
    if has_header:
        after = islice(syntax.rows(text[start:]), 1, None)
        start = next((start + offset for offset, _ in after), len(text))
    rows = [row.cells for row in reading.fitting[has_header + bool(units) :] if len(row.cells) > kept[-1]]
    worded = _worded(rows, kept)
    named = (row for row in rows[:-1] if row[kept[0]] in TOTALS)
    return Dialect(
        compression=compression,
        encoding=encoding,
        separator=syntax.separator,
        quoting=syntax.quoting,
        start=start,
        width=reading.width,
        kept=tuple(kept),
        columns=column_names(header or [""] * len(kept)),
        header=header,
        worded=worded,
        totals_are_data=1 in (len(kept), len(rows))
        or any(not is_bare_total(row, kept[0], worded) for row in named),
        rows_above=sum(any(cells) for _, cells in syntax.rows(text[top : first.offset])),
        units=units,
    )
