"""Gather shuffled images from the spills into shards."""

import heapq
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import xxhash

from howdah.lib.datasets.manifest import SKIPPED_FILE, SPLITS
from howdah.lib.datasets.shards import write_shard
from howdah.lib.datasets.spills import Row, Spill, fetch_payloads, merged_rows
from howdah.lib.datasets.splitting import cut_into_shards, totals_of
from howdah.lib.images.packing import PackedImage, ShardPlan
from howdah.lib.storage import Location

EXAMPLES = 5


def write_shards(
    reducer: int, spills: Sequence[Spill], plan: ShardPlan, *, every_class: bool = False
) -> Iterator[tuple[str, Any]]:
    """Work out the same splits and shards as every other reducer, and write those that fall to this one."""
    work = Location.parse(plan.work)
    totals = totals_of(merged_rows(work, spills))
    present = range(len(plan.classes)) if every_class else sorted({label for _, label in totals.rows})
    classes = [plan.classes[label] for label in present]
    renumbered = {label: number for number, label in enumerate(present)}
    shards = cut_into_shards(merged_rows(work, spills), totals, plan.shard_bytes)
    for split, number, rows in islice(shards, reducer, None, plan.reducers):
        labels = [renumbered[row.label] for row in rows]
        summary = _write_shard(work / f"{SPLITS[split]}-{number}", rows, labels, classes, plan)
        yield "shard", {"split": SPLITS[split], "number": number, "rows": len(rows), **summary}
    if reducer == 0:
        counts = {SPLITS[split]: [totals.rows[split, label] for label in present] for split in totals.sizes}
        yield "classes", {"names": classes, "counts": counts}


def _write_shard(
    target: Location, rows: Sequence[Row], labels: Sequence[int], classes: Sequence[str], plan: ShardPlan
) -> dict[str, Any]:
    channels = plan.preparation.channels
    paths, moments, images = [""] * len(rows), bytearray(), [b""] * len(rows)
    hashes = np.empty(len(rows), "<u8")
    for place, payload in fetch_payloads(target.parent, rows):
        packed = PackedImage.from_payload(payload, channels)
        paths[place], images[place] = packed.path.decode(), packed.image
        moments += packed.moments
        hashes[place] = xxhash.xxh3_64_intdigest(payload, labels[place])
    # If the file exists, another attempt at this task wrote the same rows.
    with suppress(FileExistsError), target.writing() as file:
        write_shard(file, paths, labels, images, classes)
    return {
        "file": target.name,
        "digest": xxhash.xxh3_128_hexdigest(hashes.data),
        "moments": np.frombuffer(moments, np.int64).reshape(-1, 2, channels).sum(axis=0).tolist(),
    }


def write_skipped(skipped: Iterable[Sequence[str]], work: Location) -> dict[str, Any]:
    """Name every skipped file and its reason in one file. Return their count and the first few."""
    count, examples = 0, list[tuple[str, str]]()
    with suppress(FileExistsError), (work / SKIPPED_FILE).writing() as file:
        for path, reason in skipped:
            file.write(json.dumps({"path": path, "reason": reason}, ensure_ascii=False).encode() + b"\n")
            count, examples = count + 1, heapq.nsmallest(EXAMPLES, [*examples, (path, reason)])
    return {"count": count, "examples": examples}
