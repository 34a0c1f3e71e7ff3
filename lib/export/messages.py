"""The messages of an ONNX file, with the field numbers of onnx.proto.

The `onnx` package takes longer to import than a prediction takes in all, so we write them ourselves.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from howdah.lib.export.wire import field, opening

Shape = Sequence[int | str]  # a string names a size that the caller chooses

# In ONNX's order, from 1. `object` means strings.
_ELEMENTS = "float32 uint8 int8 uint16 int16 int32 int64 object bool float16 float64 uint32 uint64"
_ELEMENT_TYPES = {np.dtype(name): number for number, name in enumerate(_ELEMENTS.split(), 1)}
# By the type of its values, an attribute's field and its AttributeType: for one value, and for a list.
_ATTRIBUTES = {float: ((2, 1), (7, 6)), int: ((3, 2), (8, 7)), str: ((4, 3), (9, 8))}


def element_type(dtype: DTypeLike) -> int:
    return _ELEMENT_TYPES[np.dtype(object if np.dtype(dtype).kind == "U" else dtype)]


def tensor(name: str, values: np.ndarray) -> bytes:
    start = field(1, *values.shape) + field(2, element_type(values.dtype)) + field(8, name)
    if values.dtype.kind in "OU":
        return start + field(6, *values.ravel().tolist())
    return (
        start
        + opening(9, values.nbytes)
        + values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
    )


def value_info(name: str, dtype: DTypeLike, shape: Shape) -> bytes:
    sizes = (field(2, size) if isinstance(size, str) else field(1, int(size)) for size in shape)
    return field(1, name) + field(2, field(1, field(1, element_type(dtype)) + field(2, field(1, *sizes))))


def node(
    operator: str, inputs: Sequence[str], outputs: Sequence[str], domain: str, attributes: Mapping[str, Any]
) -> bytes:
    """It is named for its first output."""
    ends = field(1, *inputs) + field(2, *outputs) + field(3, outputs[0]) + field(4, operator)
    given = (_attribute(name, value) for name, value in sorted(attributes.items()) if value is not None)
    return ends + field(5, *given) + (field(7, domain) if domain else b"")


def _attribute(name: str, value: Any) -> bytes:
    is_list = not np.isscalar(value)
    values = [
        each.item() if isinstance(each, np.generic) else each for each in (value if is_list else [value])
    ]
    kind: type = next((kind for kind in (str, float) if any(isinstance(each, kind) for each in values)), int)
    number, attribute_type = _ATTRIBUTES[kind][is_list]
    return field(1, name) + field(number, *map(kind, values)) + field(20, attribute_type)


def graph(
    name: str, nodes: list[bytes], constants: list[bytes], inputs: list[bytes], outputs: list[bytes]
) -> list[bytes]:
    """In pieces, so that the weights are joined only once."""
    weights = [piece for each in constants for piece in (opening(5, len(each)), each)]
    return [field(1, *nodes), field(2, name), *weights, field(11, *inputs), field(12, *outputs)]


def model(pieces: list[bytes], ir_version: int, opsets: Mapping[str, int]) -> bytes:
    """`pieces` are a graph's, and `opsets` the version of each domain."""
    start = field(1, ir_version) + field(2, "howdah") + opening(7, sum(map(len, pieces)))
    imports = (field(1, domain) + field(2, version) for domain, version in opsets.items())
    return b"".join([start, *pieces, field(8, *imports)])
