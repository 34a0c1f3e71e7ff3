"""Whole numbers that are no quantities: ids, codes and row counters."""

import re

import numpy as np
import pyarrow as pa

from howdah.lib.tables import cells as text

_GAP = "[ _.-]"
_THINGS = (
    "account|case|client|customer|employee|invoice|item|member|order|patient|product|record|serial|session"
    "|shop|store|student|subject|ticket|transaction|user"
)
_ID = re.compile(rf"(?i:(.*{_GAP})?(id|uuid|guid|({_THINGS}){_GAP}?(id|no\.?|nr\.?|number)))|.*[a-z](Id|ID)")
_CODE = re.compile(
    rf"(?i)(.*{_GAP})?((zip|post|postal){_GAP}?code|zip|(tele)?phone({_GAP}?(no|number))?|(?<!of{_GAP})code|sku)"
)
_COUNTER = re.compile(
    r"(?i)index|idx|no\.?|nr\.?|#|key|row([ _]?(no|num|number))?|unnamed: 0|__index_level_0__"
)
_PERIOD = re.compile(rf"(?i)(.*{_GAP})?(year|month|week|day|date|hour|time|timestamp|age)s?({_GAP}.*)?")


def is_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def are_codes(name: str, cells: pa.Array, numbers: np.ndarray) -> bool:
    """By the name, or by leading zeros. Those also pad months, hours, days of the year and 0930."""
    if is_id(name) or _CODE.fullmatch(name):
        return True
    if not text.is_text(cells) or text.matches(text.as_text(cells), r" *0\d\d+ *").sum() <= len(cells) / 100:
        return False
    fit_calendar = numbers.max() <= 366 or (numbers.max() <= 2400 and (numbers % 100 < 60).all())
    return not (fit_calendar and len(np.unique(numbers)) > 24)


def counts_rows(name: str, values: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the values count the rows. So do years, which matter, and doses step evenly too."""
    if _COUNTER.fullmatch(name):
        return len(np.unique(values)) > 0.9 * len(values)
    if len(values) < 8:
        return False
    if _PERIOD.fullmatch(name):
        return any((values == rows + first).all() for first in (0, 1))
    with np.errstate(all="ignore"):
        steps = np.diff(values) / np.diff(rows)
    return bool((steps == steps[0]).all() and (abs(steps[0]) == 1 or (steps[0] and is_id(name))))
