"""How one file is written."""

from dataclasses import asdict, dataclass
from typing import Any, Self

TOTALS = ("Total", "Total:", "Totals", "TOTAL", "Grand Total", "Grand total")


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
    totals_are_data: bool  # or else a row that starts with one of TOTALS is a footer
    rows_above: int  # titles and comments

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        return cls(**{**value, **{name: tuple(value[name]) for name in ("kept", "columns", "header")}})
