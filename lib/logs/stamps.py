"""The time column of a log: which one it is, and its dates in seconds."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah.lib.errors import HowdahError
from howdah.lib.tables.cells import as_text, is_text, matches, rewritten
from howdah.lib.tables.times import DAY, read_times, stored_times

# A time that is repeated more than this, on average, was rounded: to seconds, or by a spreadsheet.
_MOST_REPEATS = 3
_FEWEST_JUDGED = 12
_FRACTION = r"(:\d\d:\d\d)[,:](\d)"  # 12:00:00,050 and 12:00:00:050


def with_usual_fractions(cells: pa.Array) -> pa.Array:
    return rewritten(as_text(cells), _FRACTION, [(_FRACTION, r"\1.\2")])


def are_dates(cells: pa.Array) -> bool:
    if not is_text(cells):
        return bool(pa.types.is_temporal(cells.type))
    return 2 * int(matches(cells, r".*\d:\d\d.*|\d+[-/]\w+[-/]\d+").sum()) > len(cells)


def are_times_of_day(cells: pa.Array) -> bool:
    return bool(matches(as_text(cells), r"\d\d?:.*").any())


def past_midnights(times: np.ndarray, last: float) -> np.ndarray:
    """Times of day, with a day more after each midnight. `last` is the result for the row before."""
    times = times % DAY  # a zone may have moved them
    steps = np.diff(times, prepend=last % DAY)
    # A leap forward is a pause, unless it is nearly a day: then the rows run backwards over midnight.
    days = np.cumsum((steps < -DAY / 2).astype(np.int64) - (steps > DAY - 3600))
    return np.asarray(times + DAY * (last // DAY + days))


def day_column(sample: pa.RecordBatch, time: str, others: Sequence[str]) -> str | None:
    """The column of dates that goes with a time of day, without which two days would overlap."""
    if not are_times_of_day(sample[time]):
        return None
    dated = (name for name in others if are_dates(sample[name]))
    return next((name for name in dated if not matches(as_text(sample[name]), ".*:.*").any()), None)


def seconds_of(cells: pa.Array, notation: str | None, where: object) -> np.ndarray:
    """NaN for what is no date."""
    if pa.types.is_temporal(cells.type):
        return stored_times(cells)
    cells = pc.utf8_trim_whitespace(as_text(cells))
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return stored_times(cells.cast(pa.timestamp("ns", zone)))
    day_first, month_first = read_times(with_usual_fractions(cells))
    if notation:
        return day_first if notation == "day-first" else month_first
    if len(unclear := np.flatnonzero(np.abs(day_first - month_first) > 0)):
        raise HowdahError(
            f"{cells[unclear[0]].as_py()!r} in {where} can be read in two ways; "
            "give --dates day-first or --dates month-first."
        )
    return np.fmin(day_first, month_first)


def finest_time(
    sample: pa.RecordBatch, times: Sequence[str], keys: Sequence[str], axes: Sequence[str], where: object
) -> str:
    """The column that best tells apart the samples of a sensor, which the columns `keys` name."""
    cells = {name: as_text(sample[name]).to_pylist() for name in (*times, *keys, *axes)}

    def variety(*names: str) -> int:
        return len(set(zip(*(cells[name] for name in (*keys, *names)), strict=True)))

    best = max(times, key=variety)
    different = variety(best, *axes)
    if any(cells[best]) and different >= _FEWEST_JUDGED and different > _MOST_REPEATS * variety(best):
        commonest = max(cells[best], key=cells[best].count)
        raise HowdahError(
            f"The times in the column {best!r} of {where}, such as {commonest!r}, "
            "are too coarse to tell samples apart; export them with all their digits, "
            "name another --time-column, or give --log-rate and --time-column none."
        )
    return best
