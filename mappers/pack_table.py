"""The passes over a raw table: survey it, sample the column that splits it, and deal its rows."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah.lib.storage import Location
from howdah.lib.tables import cells as text
from howdah.lib.tables.arrow import from_numpy, to_numpy
from howdah.lib.tables.dataset import ROW
from howdah.lib.tables.options import TableOptions
from howdah.lib.tables.packing import FOR_SAMPLE, FOR_SHARD, SAMPLE_BUCKET, Share, TablePlan, numbered_batches
from howdah.lib.tables.sources import read_piece
from howdah.lib.tables.spills import BUCKETS, SHARD, Buckets
from howdah.lib.tables.splitting import ByRank, draws
from howdah.lib.tables.survey import Survey

Advance = Callable[[int], None]
_SPELLINGS_SHOWN = 20


def survey_share(share: Share, options: TableOptions, advance: Advance) -> Survey:
    survey = Survey()
    for piece in share.pieces:
        for batch in read_piece(piece, survey.misfits):
            survey.add(Survey.of(batch, options, survey))
        advance(1)
    return survey


def sample_keys(share: Share, plan: TablePlan) -> Iterator[list[float]]:
    """The times or groups of a sample of the rows that have a target."""
    for batch in numbered_batches(share):
        rows, _ = _with_target(batch.filter(from_numpy(_is_sampled(batch, plan))), plan, Counter())
        keys = plan.keys(rows)
        yield keys[~np.isnan(keys)].tolist()


def spill_share(share: Share, plan: TablePlan, advance: Advance) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns where the spill is, and the counts of rows without a target (by spelling) or a time."""
    by_rank = ByRank(
        np.array(plan.totals), np.array(share.before), None if plan.options.split_by_order else plan.seed
    )
    targetless, timeless = Counter[str](), 0
    with Buckets() as buckets:
        for batch in numbered_batches(share):
            rows, targets = _with_target(batch, plan, targetless)
            if plan.cuts:
                keys = plan.keys(rows)
                splits = plan.cuts.deal(keys)
                timeless += int(np.isnan(keys).sum())
            else:
                splits = by_rank.deal(
                    (targets if len(plan.totals) > 1 else np.zeros(len(rows))).astype(np.int16)
                )
            shards = _shards(to_numpy(rows[ROW]), splits, plan)
            rows = rows.append_column(SHARD, from_numpy(shards))
            buckets.add(rows, shards % BUCKETS)
            if sample := _sample(rows, plan):
                buckets.write(SAMPLE_BUCKET, sample)
            advance(len(batch))
        return buckets.store(Location.parse(plan.work)), {"targetless": targetless, "timeless": timeless}


def _with_target(
    batch: pa.RecordBatch, plan: TablePlan, others: Counter[str]
) -> tuple[pa.RecordBatch, np.ndarray]:
    targets, _ = plan.goal.target_values(batch)
    if not (lacking := np.isnan(targets)).any():
        return batch, targets
    found = text.distinct(batch[plan.goal.target].filter(from_numpy(lacking)))
    shown = slice(_SPELLINGS_SHOWN)
    for spelling, count in zip(found.texts[shown].to_pylist(), found.counts[shown].tolist(), strict=True):
        if spelling[:40] in others or len(others) < _SPELLINGS_SHOWN:
            others[spelling[:40]] += count
    return batch.filter(from_numpy(~lacking)), targets[~lacking]


def _shards(rows: np.ndarray, splits: np.ndarray, plan: TablePlan) -> np.ndarray:
    """Shards are numbered through all splits."""
    counts = np.array(plan.shards)
    return (counts.cumsum() - counts)[splits] + (draws(rows, plan.seed, FOR_SHARD) * counts[splits]).astype(
        np.int64
    )


def _is_sampled(rows: pa.RecordBatch, plan: TablePlan) -> np.ndarray:
    return draws(to_numpy(rows[ROW]), plan.seed, FOR_SAMPLE) < plan.sampled


def _sample(rows: pa.RecordBatch, plan: TablePlan) -> pa.RecordBatch:
    sample = rows.select([*plan.candidates, plan.goal.target, ROW, SHARD])
    if plan.sampled < 1:
        sample = sample.filter(from_numpy(_is_sampled(rows, plan)))
    columns = [
        pc.utf8_slice_codeunits(cells, 0, text.LONGEST_LABEL)
        if text.is_text(cells) and cells.nbytes > text.LONGEST_LABEL * len(cells)
        else cells
        for cells in sample.columns
    ]
    return pa.RecordBatch.from_arrays(columns, schema=sample.schema)
