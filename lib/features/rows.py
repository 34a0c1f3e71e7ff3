"""Features as Parquet. docs/convolve.md gives the columns."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from howdah.lib.arrays import Floats
from howdah.lib.scoring.parts import Part, part_row_groups

_VALUES = pa.list_(pa.field("element", pa.float32(), nullable=False))
SCHEMA = pa.schema(
    {
        "path": pa.string(),
        "label": pa.string(),
        "features": _VALUES,
        "shape": pa.list_(pa.int32()),
        "error": pa.string(),
    }
)


class Row(NamedTuple):
    path: str
    label: str | None
    features: Floats | None  # channels last
    error: str | None  # why there are none


def new_part() -> Part:
    # Features hardly repeat, so a dictionary or a codec would cost more time than it saves space.
    return Part(SCHEMA, compression="none", use_dictionary=["label"], write_statistics=["path", "label"])


def as_table(rows: Sequence[Row]) -> pa.Table:
    paths, labels, features, errors = zip(*rows, strict=True)
    flat = [np.empty(0, np.float32) if each is None else each.ravel() for each in features]
    offsets = pa.array(np.cumsum([0, *map(len, flat)]), pa.int32())
    missing = pa.array([each is None for each in features])
    values = pa.ListArray.from_arrays(offsets, np.concatenate(flat), _VALUES, mask=missing)
    shapes = [None if each is None else each.shape for each in features]
    return pa.table([paths, labels, values, shapes, errors], schema=SCHEMA)


def row_groups(file: BinaryIO) -> Iterator[list[Row]]:
    for table in part_row_groups(file):
        paths, labels, shapes, errors = table.drop_columns("features").to_pydict().values()
        features = [
            None if shape is None else cell.values.to_numpy().reshape(shape)
            for cell, shape in zip(table["features"], shapes, strict=True)
        ]
        yield list(map(Row, paths, labels, features, errors))
