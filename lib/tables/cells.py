"""A column's cells, of any Arrow type, as text and as labels."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah.lib.tables.arrow import floats, strings, to_numpy

# As labels. In a column of numbers, dates or truths, `NOTHING` is missing too.
MISSING = ("", "?", "\\n", "na", "n/a", "n.a", "#n/a", "<na>", "nan", "nat", "null", "(null)")
NOTHING = ("none", "nil", "missing", "-", "--", "–", "—", ".", "..")
TRUE, FALSE = ("true", "yes", "t", "y"), ("false", "no", "f", "n")
LONGEST_LABEL = 200
_TIDYING = ((r"\s+", " "), (r"(\w)\.$", r"\1"), (r"^(-?\d+)(?:\.0+|,00?)$", r"\1"))
_EMPTY = strings([""])[0]


class Distinct(NamedTuple):
    """Whatever is slow is done once for each distinct text."""

    texts: pa.Array
    places: np.ndarray  # of each cell, in `texts`

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.places, minlength=len(self.texts))


def is_text(cells: pa.Array) -> bool:
    return cells.type == pa.string()


def is_plain(kind: pa.DataType) -> bool:
    """Whether a cell holds one value, and not a list, a record or bytes."""
    is_bytes = kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)
    return not (is_bytes or pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType))


def as_text(cells: pa.Array) -> pa.Array:
    return cells.cast(pa.string()).fill_null(_EMPTY)


def distinct(cells: pa.Array) -> Distinct:
    encoded = pc.dictionary_encode(as_text(cells))
    return Distinct(pc.utf8_trim_whitespace(encoded.dictionary), to_numpy(encoded.indices))


def labels(texts: pa.Array, keeps_case: bool = False) -> pa.Array:
    """The form in which texts are compared: case, padding, a final stop and `.0` do not count."""
    texts = pc.utf8_slice_codeunits(texts, 0, LONGEST_LABEL)
    if not to_numpy(pc.string_is_ascii(texts)).all():
        texts = pc.utf8_normalize(texts, "NFKC")
    texts = pc.utf8_trim_whitespace(texts if keeps_case else pc.utf8_lower(texts))
    return rewritten(texts, r"\s\s|[\t-\r]|\d[.,]0+$|\w\.$", _TIDYING)


def rewritten(texts: pa.Array, sign: str, replacements: Iterable[tuple[str, str]]) -> pa.Array:
    """Replacing is much slower than searching, so only the texts in which `sign` is found are touched."""
    if not len(texts) or not to_numpy(marked := pc.match_substring_regex(texts, sign)).any():
        return texts
    changed = texts.filter(marked)
    for pattern, replacement in replacements:
        changed = pc.replace_substring_regex(changed, pattern, replacement)
    return pc.replace_with_mask(texts, marked, changed)


def labels_of(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(labels(strings(texts)).to_pylist())


def places_in(texts: pa.Array, known: tuple[str, ...]) -> np.ndarray:
    """Where each text is in `known`, or -1."""
    return np.nan_to_num(floats(pc.index_in(texts, strings(known))), nan=-1).astype(np.int64)


def is_among(texts: pa.Array, known: tuple[str, ...]) -> np.ndarray:
    return to_numpy(pc.is_in(texts, strings(known)))


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return to_numpy(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def read_truths(texts: pa.Array) -> np.ndarray:
    words = labels(texts)
    return np.select([is_among(words, (*TRUE, "1")), is_among(words, (*FALSE, "0"))], [1.0, 0.0], np.nan)
