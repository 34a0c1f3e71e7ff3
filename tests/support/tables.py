"""Small tables, and what a packed one holds."""

import csv
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import howdah
from howdah.lib.storage import Location
from howdah.lib.tables.dataset import ROW, TableDataset, load_rows, load_source_rows

SHARED_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def shared_table(name):
    if not SHARED_DATA.exists():
        pytest.skip(f"needs the table {name}, and ../shared/data is absent")
    return SHARED_DATA / name


def write_csv(path, columns, **dialect):
    """`columns` has the cells by name. None is an empty cell."""
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def packed(source, **options):
    """Pack into a new folder beside the source. Returns the result and the data set."""
    source = Location.parse(source)
    result = howdah.pack_table(source, destination := source.parent.new_hidden_name(), **options)
    return result, TableDataset.open(destination)


def rows_of(dataset, split):
    """Each row's place in the source, its inputs and its target, in the order of the shards."""
    shards = dataset.splits[split]
    batches = [batch for shard in shards for batch in load_source_rows(dataset, shard)]
    inputs, targets = zip(*(load_rows(dataset, shard) for shard in shards), strict=True)
    places = np.array(pa.Table.from_batches(batches)[ROW].to_pylist())
    return places, np.concatenate(inputs), np.concatenate(targets)
