"""Read a log's parts for the reducers; and, once people have their splits, write the shards."""

import json
import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash

from howdah.lib.activity.blocks import BlockWriter
from howdah.lib.activity.dataset import Windows, write_shard
from howdah.lib.activity.gathering import parcels_of
from howdah.lib.activity.packing import ShardPlan
from howdah.lib.datasets.spills import Row, fetch_payloads
from howdah.lib.logs.sources import LogSource
from howdah.lib.logs.tally import Tally
from howdah.lib.storage import Location


def spill_parts(source: LogSource, parts: Sequence[Sequence[Any]], work: Location) -> list[tuple[Any, Any]]:
    """Of each (number, part): person → a `Parcel`; and its number → the lines that it dropped."""
    writer, pairs = BlockWriter(work), list[tuple[Any, Any]]()
    for number, part in parts:
        tally = Tally()
        pairs += parcels_of(source.read(part, tally), number, writer)
        if tally.total:
            pairs.append((number, tally.to_json()))
    writer.flush()
    return pairs


def store_shard(plan: ShardPlan, split: str, number: int, rows: list[Row]) -> dict[str, Any]:
    """Returns its summary."""
    name, windows = f"shard-{secrets.token_hex(8)}", _fetched(plan, rows)
    with (Location.parse(plan.work) / name).writing() as file:
        write_shard(file, windows)
    counts = np.bincount(windows.labels[windows.labels >= 0], minlength=len(plan.quotas)).tolist()
    content = {"rows": len(rows), "class_counts": counts, "digest": _digest(windows)}
    return {"split": split, "number": number, "file": name, **content}


def _fetched(plan: ShardPlan, rows: list[Row]) -> Windows:
    starts, samples = np.empty(len(rows)), np.empty((len(rows), plan.preparation.length, 3), np.float32)
    start_bytes, sample_bytes, size = starts.data.cast("B"), samples.data.cast("B"), samples[0].nbytes
    for place, payload in fetch_payloads(Location.parse(plan.work), rows):
        start_bytes[8 * place : 8 * place + 8] = payload[:8]
        sample_bytes[size * place : size * place + size] = payload[8:]
    people, sensors, labels, _ = zip(*(plan.fates[row.spill][row.label] for row in rows), strict=True)
    return Windows(list(people), starts, np.array(labels, np.int32), samples, list(sensors))


def _digest(windows: Windows) -> str:
    """Without the sensors, which are named after files."""
    digest = xxhash.xxh3_128(json.dumps(windows.people).encode())
    for column in (windows.starts, windows.labels, windows.samples):
        digest.update(column.data.cast("B"))
    return digest.hexdigest()
