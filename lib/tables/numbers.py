"""Numbers as people write them: 1.234,5 or $1,234.50, 12% or (3)."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah.lib.tables.arrow import floats, from_numpy, to_numpy
from howdah.lib.tables.cells import matches

_CURRENCY = r"(?:US|R|[ACN]Z?)?\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|zł"
_SPACE = "[ \u00a0\u202f\u2009]"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_PLAIN = rf"[-+]?(?:\d+\.?\d*|\.\d+){_EXPONENT}"
_WITH_POINT = rf"{_PLAIN}|[-+]?[1-9]\d{{0,2}}(?:(?:,\d\d)*,\d{{3}}|(?:,\d{{3}})+)(?:\.\d*)?"
_WITH_COMMA = rf"[-+]?(?:(?:\d+,?\d*|,\d+){_EXPONENT}|[1-9]\d{{0,2}}(?:\.\d{{3}})+(?:,\d*)?)"
_TIDYING = (
    ("[−–]", "-"),
    (rf"{_SPACE}*(?:{_CURRENCY}){_SPACE}*|{_SPACE}*%$|^'|;$", ""),
    (r"^\((.*)\)$", r"-\1"),  # an accountant's negative
    (r"^([\d.,]+)-$", r"-\1"),
    (rf"(?:{_SPACE}|['’])(\d{{3}})\b", r"\1"),
)


def read_numbers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Each text as read with a decimal point, and with a decimal comma. NaN where it cannot be so read.

    12% is 12, as it would be under a heading that says %.
    """
    if (untidy := ~matches(texts, r"[-+]?[\d.,]*(?:[eE][-+]?\d+)?|\D*")).any():
        tidied = texts.filter(from_numpy(untidy))
        for pattern, replacement in _TIDYING:
            tidied = pc.replace_substring_regex(tidied, pattern, replacement)
        texts = pc.replace_with_mask(texts, from_numpy(untidy), tidied)
    return _read(texts, _WITH_POINT, ",", "."), _read(texts, _WITH_COMMA, ".", ",")


def plain_numbers(texts: pa.Array) -> np.ndarray:
    """The quick way, for what a program wrote. NaN for the rest."""
    try:
        return floats(texts)
    except pa.ArrowInvalid:
        return _cast(texts, matches(texts, _PLAIN))


def _read(texts: pa.Array, pattern: str, thousands: str, decimal: str) -> np.ndarray:
    def bare(readable: pa.Array) -> pa.Array:
        return pc.replace_substring(pc.replace_substring(readable, thousands, ""), decimal, ".")

    return _cast(texts, matches(texts, pattern), bare)


def _cast(
    texts: pa.Array, readable: np.ndarray, bare: Callable[[pa.Array], pa.Array] = lambda texts: texts
) -> np.ndarray:
    values = np.full(len(texts), np.nan)
    values[readable] = to_numpy(bare(texts.filter(from_numpy(readable))).cast(pa.float64()))
    return values
