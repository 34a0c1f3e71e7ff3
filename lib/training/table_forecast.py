"""What a raw table would pack into, from pieces that are spread over it."""

from collections.abc import Iterator
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa

from howdah.lib.datasets.manifest import Shard
from howdah.lib.errors import HowdahError
from howdah.lib.tables.arrow import from_numpy, joined
from howdah.lib.tables.cells import is_plain
from howdah.lib.tables.dataset import ROW, TableDataset
from howdah.lib.tables.fitting import Fitting
from howdah.lib.tables.options import TableOptions
from howdah.lib.tables.packing import Share, numbered_batches, rows_in_sample, rows_in_shard
from howdah.lib.tables.sources import TableSource
from howdah.lib.tables.splitting import split_sizes
from howdah.lib.tables.survey import Survey, choose_goal

PIECES, PIECE_BYTES = 32, 1 << 20


def forecast_table(table: TableSource, options: TableOptions) -> tuple[TableDataset, int]:
    """A manifest with no files behind it, and about how many bytes they would take. Columns are resolved."""
    pieces = table.pieces(PIECE_BYTES)
    read = pieces[:: ceil(len(pieces) / PIECES)]
    scale = sum(piece["size"] + 1 for piece in pieces) / sum(piece["size"] + 1 for piece in read)
    survey = Survey()
    batches = list(_surveyed_sample(read, options, survey, rows_in_sample(len(table.columns))))
    if not batches:
        raise HowdahError(f"{table.location} has no rows; check the path, --header and --skip-lines.")
    goal, unwanted = choose_goal(survey, options), {options.split_by_group, *options.drop}
    names = [field.name for field in table.schema if field.name not in unwanted and is_plain(field.type)]
    sample = joined(batches).select([*names, ROW])
    sample = sample.filter(from_numpy(~np.isnan(goal.target_values(sample)[0])))
    preparation = Fitting(sample, np.ones(len(sample), bool), options, table.has_points).fit(goal)
    totals = np.round(scale * np.array(survey.counts_by_class(goal))).astype(int)
    rows = int(split_sizes(totals)[0].sum())
    count = ceil(rows / rows_in_shard(len(table.columns), max(1, survey.size / survey.rows)))
    dataset = TableDataset(
        location=table.location,
        kind=TableDataset.KIND,
        classes=goal.classes,
        splits={"train": tuple(Shard("", (rows + number) // count) for number in range(count))},
        class_counts={},
        skipped=0,
        digest="",
        preparation=preparation,
    )
    return dataset, int(scale * survey.size + 4 * preparation.width * totals.sum())


def _surveyed_sample(
    pieces: list[dict[str, Any]], options: TableOptions, survey: Survey, rows: int
) -> Iterator[pa.RecordBatch]:
    """Add every row to `survey`, and yield about `rows` of them, from the start of each piece."""
    for piece in pieces:
        wanted = ceil(rows / len(pieces))
        for batch in numbered_batches(Share(0, [piece], survey.rows)):
            survey.add(Survey.of(batch, options, survey))
            if wanted > 0:
                yield batch.slice(0, wanted)
                wanted -= len(batch)
