"""What a user may choose about a raw table."""

from dataclasses import dataclass, fields

from howdah.lib.errors import HowdahError
from howdah.lib.options import Options, option, value_type


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(Options):
    """How a table is written. Every command that takes a raw table has these."""

    header: bool | None = option(None, "Whether the first row holds names. Default: worked out.")
    columns: str | None = option(None, "Names for a table that has none, with commas between them.")
    separator: str | None = option(
        None, "comma, semicolon, tab, bar, ctrl-a, spaces, none, or one character. Default: worked out."
    )
    quoting: str | None = option(
        None, "How a quote is written inside quotes.", choices=("doubled", "backslash", "none")
    )
    skip_lines: int | None = option(None, "Lines above the table. Default: worked out.", least=0)
    encoding: str | None = option(None, "The text's encoding, such as cp1252. Default: utf-8.")
    decimal: str | None = option(
        None, "The decimal mark, which settles 1.234. Default: worked out.", choices=("point", "comma")
    )
    dates: str | None = option(
        None, "What settles 01/02/2024. Default: worked out.", choices=("day-first", "month-first")
    )

    def __post_init__(self) -> None:
        # A program may give a column's number, or one name where a list is wanted.
        for declared in fields(self):
            value = getattr(self, declared.name)
            several = list(map(str, value)) if isinstance(value, list | tuple) else None
            if declared.default == () and value is not None:
                value = (str(value),) if several is None else tuple(several)
            elif declared.name == "columns" and several:
                value = ",".join(several)
            elif value_type(declared) is str and type(value) is int:
                value = str(value)
            object.__setattr__(self, declared.name, value)
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class TableOptions(ReadingOptions):
    """How a table is packed. The repeatable ones are tuples, which JSON gives back as lists."""

    target: str | None = option(None, "The column to predict: its name, its number from 1, or `last`.")
    drop: tuple[str, ...] = option((), "A column that is not an input. Repeatable.")
    task: str | None = option(
        None, "Default: worked out from the target.", choices=("classification", "regression")
    )
    as_number: tuple[str, ...] = option((), "A column to read as numbers, whatever it holds. Repeatable.")
    as_category: tuple[str, ...] = option((), "A column to read as categories. Repeatable.")
    keep_case: tuple[str, ...] = option((), "A column in which `A` and `a` differ. Repeatable.")
    missing: tuple[str, ...] = option((), "Another spelling of a missing value, such as -999. Repeatable.")
    not_missing: tuple[str, ...] = option((), "A spelling, such as NA, that is a real label. Repeatable.")
    split_by_group: str | None = option(None, "Keep rows that agree in this column in one split.")
    split_by_time: str | None = option(None, "Hold out the rows that are latest by this column.")
    split_by_order: bool = option(False, "Hold out the last rows.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(splits := [flag for flag in self.given() if flag.startswith("--split-by")]) > 1:
            raise HowdahError(f"{splits[0]} and {splits[1]} exclude each other; give one.")
