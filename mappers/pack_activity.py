"""Read a log's parts for the reducers; and, once people have their splits, write the shards."""

import json
import secrets
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import xxhash

from howdah.lib.activity.blocks import BlockWriter
from howdah.lib.activity.dataset import Windows, write_shard
from howdah.lib.activity.gathering import parcels_of
from howdah.lib.activity.packing import ShardPlan
from howdah.lib.activity.sources import LogSource, Part
from howdah.lib.activity.tally import Tally
from howdah.lib.datasets.spills import Row, fetch_payloads
from howdah.lib.storage import Location


def spill_part(source: LogSource, number: int, part: Part, writer: BlockWriter) -> Iterator[tuple[Any, Any]]:
    """Person → a `Parcel`; and the part's number → the lines that it dropped."""
    tally = Tally()
    yield from parcels_of(source.read(part, tally), number, writer)
    if tally.total:
        yield number, tally.to_json()


def write_shards(
    plan: ShardPlan, shards: Sequence[Sequence[Any]], advance: Callable[[int], None]
) -> Iterator[dict[str, Any]]:
    """Store each (split, number), and yield its summary."""
    work = Location.parse(plan.work)
    for split, number, rows in plan.rows_of(shards):
        name, windows = f"shard-{secrets.token_hex(8)}", _fetched(plan, rows)
        with (work / name).writing() as file:
            write_shard(file, windows)
        counts = np.bincount(windows.labels[windows.labels >= 0], minlength=len(plan.quotas)).tolist()
        summary = {"rows": len(rows), "class_counts": counts, "digest": _digest(windows)}
        del windows  # before the next is fetched
        yield {"split": split, "number": number, "file": name, **summary}
        advance(len(rows))


def _fetched(plan: ShardPlan, rows: list[Row]) -> Windows:
    starts, samples = np.empty(len(rows)), np.empty((len(rows), plan.preparation.length, 3), np.float32)
    start_bytes, sample_bytes, size = starts.data.cast("B"), samples.data.cast("B"), samples[0].nbytes
    for place, payload in fetch_payloads(Location.parse(plan.work), rows):
        start_bytes[8 * place : 8 * place + 8] = payload[:8]
        sample_bytes[size * place : size * place + size] = payload[8:]
    people, sensors, labels, _ = zip(*(plan.fates[row.spill][row.label] for row in rows), strict=True)
    return Windows(list(people), starts, np.array(labels, np.int32), samples, list(sensors))


def _digest(windows: Windows) -> str:
    digest = xxhash.xxh3_128(json.dumps([windows.people, windows.sensors]).encode())
    for column in (windows.starts, windows.labels, windows.samples):
        digest.update(column.data.cast("B"))
    return digest.hexdigest()
