"""Numbers as people write them: 1.234,5 or $1,234.50, 12% or (3)."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah.lib.tables.arrow import bytes_of, floats, from_numpy, to_numpy
from howdah.lib.tables.cells import as_text, matches, rewritten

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
_BOUND = r"^ *(?:[<>]=?|[≤≥]) *|\+ *$"


def are_bounds(cells: pa.Array) -> np.ndarray:
    """Which are written like <0.1, >100 or 3+."""
    return to_numpy(pc.match_substring_regex(as_text(cells), _BOUND))


def without_bounds(texts: pa.Array) -> pa.Array:
    return rewritten(texts, _BOUND, [(_BOUND, "")])


def read_numbers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Each text as read with a decimal point, and with a decimal comma. NaN where it cannot be so read.

    12% is 12, as it would be under a heading that says %.
    """
    if to_numpy(pc.ascii_is_decimal(texts)).all():
        return (whole := floats(texts)), whole
    if to_numpy(is_wide := pc.match_substring_regex(texts, "[０-９]")).any():
        texts = pc.if_else(is_wide, pc.utf8_normalize(texts, "NFKC"), texts)
    texts = rewritten(texts, r"\d.*[^\d.,eE+-]|[^\d.,+-].*\d|\d-$", _TIDYING)
    return _read(texts, _WITH_POINT, ",", "."), _read(texts, _WITH_COMMA, ".", ",")


def plain_numbers(texts: pa.Array) -> np.ndarray:
    """The quick way, for what a program wrote. NaN for the rest."""
    texts = as_text(texts)
    content, offsets = bytes_of(texts)
    # Gaps and words seldom end in a digit, and setting them aside spares a pattern for every cell.
    is_likely = np.diff(offsets) > 0
    is_likely[is_likely] = content[offsets[1:][is_likely] - 1] - np.uint8(ord("0")) < 10
    validity = pa.py_buffer(np.packbits(np.pad(is_likely, (texts.offset, 0)), bitorder="little"))
    try:
        return floats(
            pa.Array.from_buffers(
                texts.type, len(texts), [validity, *texts.buffers()[1:]], offset=texts.offset
            )
        )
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
