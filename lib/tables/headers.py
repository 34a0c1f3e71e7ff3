"""Whether a row holds names or data, and what the columns are called."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise, zip_longest

Cells = Sequence[str]

_MISSING = {"", "?", "-", ".", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_KINDS = re.compile(
    r"(?P<number>[-+−(]?[$€£]?(?:[.,]?\d[\d.,'\s]*(?:e[-+]?\d+)?|inf)\s?[%$€£)]?;?)"
    r"|(?P<time>\d{1,4}(?:[-/:]\d|[- ][a-z]{3}[- ]\d)[\d\s/:.,+tzapm-]*)"
    r"|(?P<truth>true|false)"
    r"|(?P<path>(?:\w+:/|\.*/|\w:\\).+|.+\.(?:jpe?g|jfif|png|gif|bmp|tiff?|webp|p[bgp]m|txt|csv|wav|npy))",
    re.IGNORECASE,
)
_USUAL_NAME = re.compile(
    r"(?:.*[ _.])?(?:(?:file|image|img|user)?(?:name|path|id)|file|image|label|class|category|target|type"
    r"|text|title|description|comment|date|time|value|address|city|country|url)s?",
    re.IGNORECASE,
)
_NO_UNIT = {*_MISSING, "--", "–", "—", "[]", "()", "[-]", "(-)", "nil", "missing", "unknown"}
_ONE_UNIT = (
    r"(?:[kmcdnµμuh]?(?:m|g|s|l|pa|bar|hz|w|wh|v|a|j|n|t|mol|cal|b)|[°º]\s?[cf]?|deg(?:rees?)?\s?[cf]?|[cfk%‰$€£]"
    r"|rad|rpm|bpm|pp[mb]|psi|mmhg|db|lux|lbs?|oz|in|ft|mi|mph|usd|eur|gbp|h|d|(?:sec|min|hr|yr)s?"
    r"|(?:second|minute|hour|day|week|month|year|met(?:er|re)|gram|count)s?|percent)(?:\^?-?\d|[²³])?"
)
_UNIT = re.compile(rf"\[.+\]|\(\D+\d?\)|(?:1/)?{_ONE_UNIT}(?:[/*·. ]{_ONE_UNIT})*", re.IGNORECASE)
_LONGEST_UNIT = 24
_COLUMNS_JUDGED = 200  # at each end


def kind_of(cell: str) -> str:
    found = _KINDS.fullmatch(cell[-200:])
    return str(found.lastgroup) if found else "text"


def usual_kind(cells: Cells) -> str:
    kinds = Counter(kind_of(cell) for cell in cells if cell.lower() not in _MISSING)
    return next((kind for kind, count in kinds.items() if count >= 0.8 * kinds.total()), "text")


def is_header(first: Cells, below: Sequence[Cells]) -> bool | None:
    """None if the cells do not tell."""
    columns = list(zip_longest(first, *(row for row in below if row != first), fillvalue=""))
    del columns[_COLUMNS_JUDGED:-_COLUMNS_JUDGED]
    signs = Counter(_sign(top, cells) for top, *cells in columns)
    if signs["unlike"]:
        against = signs["recurs"] + (0 if _numbers_rise(first) else signs["alike"])
        return True if signs["unlike"] + signs["name"] > against else None
    if _counts_columns(first, below) or (signs["year"] > 1 and not signs["alike"] + signs["recurs"]):
        return True
    if signs["alike"] or signs["recurs"]:
        return False if signs["name"] <= signs["recurs"] + signs["alike"] / 2 else None
    return True if signs["name"] or (signs["new"] and not signs["year"]) else None


def is_units(row: Cells, below: Sequence[Cells]) -> bool:
    """Whether a row such as `kg,cm,-` is no record: it has no value, and has units above numbers."""
    filled = {index: cell for index, cell in enumerate(row) if cell.lower() not in _NO_UNIT}
    if any(kind_of(cell) != "text" for cell in filled.values()):
        return False
    above_numbers, others = [], 0
    for index, cell in islice(filled.items(), _COLUMNS_JUDGED):
        cells = [other[index] for other in below if other != row and index < len(other)]
        if cell in cells:
            return False
        if usual_kind(cells) == "number" and len(cell) <= _LONGEST_UNIT:
            above_numbers.append(cell)
        else:
            others += 1
    # A name beside words in place of numbers, as in `Ann,refused,absent`, is a record.
    known = sum(bool(_UNIT.fullmatch(cell)) for cell in above_numbers)
    return known > others or (not others and len(set(above_numbers)) > 1)


def column_names(header: Cells) -> tuple[str, ...]:
    """A blank name becomes the column's number, and a second `x` becomes `x_2`."""
    taken, copies = set(header), Counter[str]()
    names = []
    for number, written in enumerate(header, 1):
        name = stem = written or str(number)
        is_taken = stem in copies or (not written and stem in taken)
        copies.setdefault(stem, 1)
        while is_taken and name in taken:
            copies[stem] += 1
            name = f"{stem}_{copies[stem]}"
        taken.add(name)
        names.append(name)
    return tuple(names)


def _sign(top: str, cells: Cells) -> str:
    """How a column's first cell compares with those below it."""
    if top.lower() in _MISSING:
        return ""
    kind, usual = kind_of(top), usual_kind(cells)
    if _is_year(top) and sum(map(_is_year, cells)) <= len(cells) / 2:
        return "year"
    if kind == "time" and usual == "number":
        return "unlike"
    if kind != "text":
        return "alike"
    if top in cells:
        return "recurs"
    if usual != "text":
        return "unlike"
    if _USUAL_NAME.fullmatch(top[-200:]):
        return "name"
    return "new" if len(cells) >= 20 and min(Counter(cells).values()) > 2 else ""


def _is_year(cell: str) -> bool:
    return bool(re.fullmatch(r"(18|19|20)\d\d", cell))


def _numbers_rise(cells: Cells) -> bool:
    """As they do where the columns are named for wavelengths, pixels or days."""
    numbers = [float(cell) for cell in cells if re.fullmatch(r"\d+(\.\d+)?", cell)]
    return len(numbers) > 2 and all(left < right for left, right in pairwise(numbers))


def _counts_columns(first: Cells, below: Sequence[Cells]) -> bool:
    """0, 1, 2... above fractions is how pandas names the columns of an array."""
    names = list(first[1:] if first[0] == "" else first)
    counts = len(names) > 2 and names == [str(number) for number in range(len(names))]
    return counts and bool(below) and all("." in "".join(row[1:]) for row in below)
