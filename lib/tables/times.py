"""Dates and times as people write them, in seconds since 1970. A time with a zone becomes UTC."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah.lib.tables.arrow import floats, from_numpy, to_numpy
from howdah.lib.tables.cells import matches, places_in
from howdah.lib.tables.numbers import plain_numbers

DAY = 86_400
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = (
    "(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>\d\d?)", r"(?P<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
)
_EITHER_WAY = rf"{_DAY}(?P<mark>[-/.]){_MONTH}[-/.]{_YEAR}"
_DATES = (
    rf"(?P<year>\d{{4}})[-/.]{_MONTH}[-/.]{_DAY}",
    _EITHER_WAY,
    rf"{_DAY}\.?[- ]?{_NAME},?[- ]?{_YEAR}",
    rf"{_NAME} {_DAY},? {_YEAR}",
    r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
    rf"{_NAME}[- ](?P<year>\d{{4}})",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_FORMS = (*(rf"^{_WEEKDAY}{date}(?:(?:t|,? +){_CLOCK})?$" for date in _DATES), f"^{_CLOCK}$")
_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def read_times(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Each text as read with the day first, and with the month first. NaN where it cannot be so read."""
    with suppress(pa.ArrowInvalid):
        return (seconds := stored_times(texts.cast(pa.timestamp("us")))), seconds
    readings = np.full((2, len(texts)), np.nan)
    texts = pc.replace_substring(pc.utf8_lower(texts), "\u202f", " ")
    left = np.flatnonzero(matches(texts, r".*\d.*"))
    for form in _FORMS:
        if not len(left):
            break
        found = pc.extract_regex(texts.take(from_numpy(left)), form)
        if (fits := to_numpy(found.is_valid())).any():
            parts = dict(zip(found.type.names, found.drop_null().flatten(), strict=True))
            readings[:, left[fits]] = _both_ways(parts)
            left = left[~fits]
    return readings[0], readings[1]


def stored_times(cells: pa.Array) -> np.ndarray:
    """For Arrow's own dates, times and durations."""
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("s"))
    return (
        floats(cells.view(pa.int64() if cells.type.bit_width == 64 else pa.int32())) / _TICKS[cells.type.unit]
    )


def _both_ways(parts: dict[str, pa.Array]) -> np.ndarray:
    clock = _clock(parts)
    if "year" not in parts:
        return clock
    year = plain_numbers(parts["year"])
    year += np.select([to_numpy(pc.utf8_length(parts["year"])) > 2, year < 69], [0, 2000], 1900)
    day = plain_numbers(parts["day"]) if "day" in parts else np.ones_like(year)
    if "name" in parts:
        month = places_in(pc.utf8_slice_codeunits(parts["name"], 0, 3), _MONTHS) + 1.0
    else:
        month = plain_numbers(parts["month"])
    as_written = _midnight(year, month, day) + clock
    if "mark" not in parts:
        return as_written
    # Those who write 01.02.2024 put the day first.
    is_settled = matches(parts["mark"], r"\.") & ~np.isnan(as_written)
    return np.stack([as_written, np.where(is_settled, as_written, _midnight(year, day, month) + clock)])


def _midnight(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    first, following = (each.astype("datetime64[D]").astype(np.int64) for each in (months, months + 1))
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(exists, (first + day - 1) * DAY, np.nan)


def _clock(parts: dict[str, pa.Array]) -> np.ndarray:
    hour, minute, second, zone_hour, zone_minute = (
        np.nan_to_num(plain_numbers(parts[name]))
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    hour = np.select(
        [matches(parts["half"], "am"), matches(parts["half"], "pm")], [hour % 12, hour % 12 + 12], hour
    )
    zone = (zone_hour * 60 + zone_minute) * np.where(matches(parts["sign"], "-"), -60, 60)
    return np.where((minute < 60) & (second < 61), hour * 3600 + minute * 60 + second - zone, np.nan)
