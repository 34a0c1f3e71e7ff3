"""Make the preparation from the sample, and write the shards of some buckets."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from howdah.lib.arrays import Floats
from howdah.lib.datasets.manifest import SPLITS
from howdah.lib.errors import HowdahError
from howdah.lib.storage import Location
from howdah.lib.tables.arrow import from_numpy, to_numpy
from howdah.lib.tables.copies import Copies, find_copies
from howdah.lib.tables.dataset import ROW, write_shard
from howdah.lib.tables.fitting import Fitting
from howdah.lib.tables.packing import FOR_ORDER, SAMPLE_BUCKET, TablePlan
from howdah.lib.tables.preparation import TablePreparation
from howdah.lib.tables.spills import BUCKETS, SHARD, read_bucket, whole_shards
from howdah.lib.tables.splitting import draws

_GROUP_VALUES = 1 << 20  # encoded at once


def write_shards(
    reducer: int, spills: list[dict[str, Any]], plan: TablePlan, advance: Callable[[int], None]
) -> Iterator[tuple[str, Any]]:
    """Every reducer makes the same preparation, which spares a job between sampling and encoding."""
    work = Location.parse(plan.work)
    pa.default_memory_pool().release_unused()  # Arrow would keep what each phase freed beside the next
    preparation, findings = _prepare(work, spills, plan)
    pa.default_memory_pool().release_unused()
    if reducer == 0:
        yield "preparation", {"preparation": preparation.to_json(), **findings}
    # The inputs are the same without the strays, and every unreadable cell is then counted.
    preparation = replace(
        preparation, columns=tuple(replace(each, strays=()) for each in preparation.columns)
    )
    for bucket in range(reducer, BUCKETS, plan.reducers):
        for rows in whole_shards(read_bucket(work, spills, bucket), sum(plan.shards)):
            yield "shard", _write(rows, preparation, plan)
            advance(len(rows))


def _prepare(
    work: Location, spills: list[dict[str, Any]], plan: TablePlan
) -> tuple[TablePreparation, dict[str, Any]]:
    sample = pa.Table.from_batches(read_bucket(work, spills, SAMPLE_BUCKET))
    is_training = to_numpy(sample[SHARD].combine_chunks()) < plan.shards[0]
    if not is_training.any():
        raise HowdahError("No row is left to train on; split the table in another way.")
    fitting = Fitting(sample.drop_columns(SHARD), is_training, plan.options, plan.has_points)
    preparation, scope = (
        fitting.fit(plan.goal),
        f" in a sample of {is_training.sum():,} rows" * (plan.sampled < 1),
    )
    left_out = {name: why + scope * (why in ("constant", "empty")) for name, why in fitting.left_out.items()}
    is_random = not (plan.cuts or plan.options.split_by_order)
    copies = find_copies(sample, preparation, plan.sampled) if is_random else Copies()
    return preparation, {"left_out": left_out, "warnings": fitting.warnings, "copies": list(copies)}


def _write(rows: pa.RecordBatch, preparation: TablePreparation, plan: TablePlan) -> dict[str, Any]:
    number, places = rows[SHARD][0].as_py(), to_numpy(rows[ROW])
    order = np.lexsort([places, draws(places, plan.seed, FOR_ORDER)])
    rows, step = rows.drop_columns(SHARD), max(256, _GROUP_VALUES // preparation.width)
    digest, unreadable, examples = xxhash.xxh3_128(places[order].data), Counter[str](), {}
    class_counts = np.zeros(len(preparation.classes), np.int64)

    def groups() -> Iterator[tuple[pa.RecordBatch, Floats, Floats]]:
        for start in range(0, len(rows), step):
            group = rows.take(from_numpy(order[start : start + step]))
            inputs, targets = preparation.encode(group), preparation.targets(group).values
            for name, marked in inputs.unreadable.items():
                unreadable[name] += int(marked.sum())
                examples[name] = str(group[name][int(marked.argmax())])[:40]
            if preparation.classes:
                class_counts[:] += np.bincount(targets.astype(int), minlength=len(class_counts))
            digest.update(inputs.values.data)
            digest.update(targets.data)
            yield group, inputs.values, targets

    name = f"shard-{secrets.token_hex(8)}"  # two attempts at one task must not clash
    with (Location.parse(plan.work) / name).writing() as file:
        write_shard(file, groups())
    split = int(np.searchsorted(np.cumsum(plan.shards), number, "right"))
    summary = {
        "file": name,
        "split": SPLITS[split],
        "number": number - sum(plan.shards[:split]),
        "rows": len(rows),
    }
    counts = {"class_counts": class_counts.tolist(), "unreadable": unreadable, "examples": examples}
    return summary | counts | {"digest": digest.hexdigest()}
