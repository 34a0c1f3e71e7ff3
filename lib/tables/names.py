"""Columns, named as people type them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from howdah.lib.errors import HowdahError
from howdah.lib.wording import some_of

_COLUMNS_LISTED = 60


def matching(names: Iterable[str], columns: Sequence[str]) -> dict[str, str]:
    """The column for each name that has one: its equal, or else the only one that is loosely so."""
    found = {name: name for name in names}
    exact = set(columns)
    if not exact.issuperset(found):
        alike = defaultdict(list)
        for column in exact.difference(found):
            alike[_loose(column)].append(column)
        for name in set(found) - exact:
            if len(candidates := alike[_loose(name)]) == 1:
                found[name] = candidates[0]
            else:
                del found[name]
    return found


def find_column(name: str, columns: Sequence[str], flag: str, where: object) -> str:
    """The column that an option means: by name, by number from 1, or as `first` or `last`."""
    if found := matching([name], columns):
        return found[name]
    number = {"first": "1", "last": "-1"}.get(name.lower(), name)
    if re.fullmatch(r"-?[1-9]\d{0,8}", number) and abs(place := int(number)) <= len(columns):
        return columns[place - (place > 0)]
    raise HowdahError(f"{where} has no column {name!r} for {flag}; {listing(columns)}.")


def find_columns(names: Iterable[str], columns: Sequence[str], flag: str, where: object) -> list[str]:
    """For a repeatable option, each of whose values may also be a list with commas."""
    parts = (part for name in names for part in ([name] if matching([name], columns) else name.split(",")))
    return [find_column(part.strip(), columns, flag, where) for part in parts]


def listing(columns: Sequence[str]) -> str:
    if list(columns) == [str(number + 1) for number in range(len(columns))]:
        return f"it has no header, so its columns are 1 to {len(columns)}"
    return f"its columns are {some_of(columns, _COLUMNS_LISTED)}"


def _loose(name: str) -> str:
    """Without letter case, spaces, or the marks that programs put in their place."""
    return re.sub(r"[\s_.\-]+", "", unicodedata.normalize("NFKC", name).casefold())
