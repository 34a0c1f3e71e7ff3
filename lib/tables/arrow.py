"""Between Arrow and NumPy.

`pa.array`, `pa.scalar`, `to_numpy` and compute functions that are given Python values all import pandas
where it is installed, which is slow. These do not.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa


def to_numpy(array: pa.Array) -> np.ndarray:
    """A read-only view of numbers or truths that have no nulls."""
    if array.type == pa.bool_():
        return to_numpy(array.cast(pa.uint8())).view(bool)
    return np.from_dlpack(array)


def from_numpy(values: np.ndarray) -> pa.Array:
    if values.dtype == bool:
        return from_numpy(values.view(np.uint8)).cast(pa.bool_())
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def floats(array: pa.Array) -> np.ndarray:
    """A new array of float64, with NaN for null. Raises `ArrowInvalid` for text that is no number."""
    return to_numpy(array.cast(pa.float64(), safe=False).fill_null(_NAN)).copy()


def strings(cells: Iterable[str]) -> pa.Array:
    encoded = [cell.encode() for cell in cells]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def bytes_of(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of some strings, and the offsets at which each starts and the last ends."""
    _, offsets, content = texts.buffers()
    return np.frombuffer(content, np.uint8), np.frombuffer(
        offsets, np.int32, len(texts) + 1, 4 * texts.offset
    )


def joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


_NAN = from_numpy(np.array([np.nan]))[0]
