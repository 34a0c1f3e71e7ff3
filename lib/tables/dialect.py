"""How one file is written."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from howdah.lib.wording import counted, some_of

TOTALS = ("Total", "Total:", "Totals", "TOTAL", "Grand Total", "Grand total")


def is_bare_total(cells: Sequence[str], first: int, worded: tuple[int, ...]) -> bool:
    """Total among numbers or dates, or with none of a row's usual words, is not the name of a company."""
    others = [cells[index] for index in worded[1:]]
    return cells[first] in TOTALS and (first not in worded or (bool(others) and not any(others)))


@dataclass(frozen=True)
class Dialect:
    compression: str | None
    encoding: str
    separator: str
    quoting: str
    start: int  # the byte of the text at which the rows begin
    width: int  # cells in a usual row, counting those of empty columns
    kept: tuple[int, ...]  # the cells that are columns
    columns: tuple[str, ...]
    header: tuple[str, ...]  # the names as written; empty without a header
    worded: tuple[int, ...]  # of the first few kept cells, those that usually hold words
    totals_are_data: bool  # or else a row that starts with one of TOTALS may be a footer
    rows_above: int  # titles and comments
    units: tuple[str, ...] = ()  # a row such as `kg,cm,-` under the header

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        lists = ("kept", "columns", "header", "worded", "units")
        return cls(**{**value, **{name: tuple(value[name]) for name in lists}})


def units_note(dialects: Iterable[tuple[str, Dialect | None]]) -> str | None:
    """A sentence on the rows of units in these named files, if there are any."""
    if not (found := [(name, dialect.units) for name, dialect in dialects if dialect and dialect.units]):
        return None
    names, cells = some_of([name for name, _ in found]), some_of(found[0][1], 10)
    return f"Passed over {counted(len(found), 'row')} of units under the header in {names}: {cells}."
