"""Screen the blocks of one class by FCI; and find the images that are exact duplicates."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from howdah.lib.arrays import Floats, Integers
from howdah.lib.datasets.numbering import Name, names_of
from howdah.lib.screening.exchange import (
    DUPLICATES_FILE,
    FINGERPRINT,
    PAIRS_FOLDER,
    ClassVerdict,
    ScreenPlan,
    Segment,
    StoredBlocks,
)
from howdah.lib.screening.fci import Blocks, Mask, close_pairs, reaching, survivors
from howdah.lib.screening.quadtree import Keys, keys_of, thinned
from howdah.lib.screening.record import MOST_REFERENCE_BLOCKS

SAMPLED_IMAGES, SAMPLED_BLOCKS = 128, 8192  # the most of a class, for the contact sheet
_STEP_BLOCKS = 1 << 20
_NAME = pa.dictionary(pa.int32(), pa.string())
PAIRS = pa.schema(
    [
        ("class_name", _NAME),
        ("x_path", _NAME),
        ("x_block", pa.int32()),
        ("y_path", _NAME),
        ("y_block", pa.int32()),
        ("fci", pa.float64()),
    ]
)


def screen_class(label: int, segments: Iterable[Segment], plan: ScreenPlan) -> int:
    """Leave the class's verdict on the store, and return its number of images."""
    stored = StoredBlocks(segments, plan)
    blocks: Blocks = stored[:] if len(stored) <= plan.most_blocks else stored
    support = plan.options.support_among(sum(segment.edged_blocks for segment in stored.segments))
    alive = survivors(blocks, plan.options.epsilon, support, plan.most_blocks).reshape(-1, plan.blocks)
    ladder = _ladder(blocks, support, plan) if label in plan.shown_labels else np.empty(0, np.uint8)
    numbers, peaks = stored.numbers_and_peaks()
    verdict = ClassVerdict(numbers, peaks, np.packbits(alive, axis=1), _reference(blocks, alive), ladder)
    verdict.save(plan, label)
    if plan.options.pairs:
        _write_pairs(label, numbers, blocks[:], plan)
    return len(numbers)


def _reference(blocks: Blocks, alive: Mask) -> Keys:
    images, each = alive.shape
    reference, step = np.empty(0, np.uint64), max(1, _STEP_BLOCKS // each)
    for start in range(0, images, step):
        keys = keys_of(blocks[start * each : (start + step) * each]).reshape(-1, each)
        reference = thinned(
            np.concatenate([reference, keys[alive[start : start + step]]]), MOST_REFERENCE_BLOCKS
        )
    return reference


def _ladder(blocks: Blocks, support: int, plan: ScreenPlan) -> NDArray[np.uint8]:
    """Shards are shuffled, so the first images are a fair sample. They meet the whole class."""
    keys = keys_of(blocks[: max(1, min(SAMPLED_IMAGES, SAMPLED_BLOCKS // plan.blocks)) * plan.blocks])
    masks = [reaching(keys, blocks, epsilon, support + 1, plan.most_blocks) for epsilon in plan.ladder]
    return np.packbits(np.reshape(masks, (len(masks), -1, plan.blocks)), axis=2)


def _write_pairs(label: int, numbers: Integers, moments: Floats, plan: ScreenPlan) -> None:
    paths = pa.array([name.path for name in names_of(plan.dataset, numbers)])
    target = plan.folder / PAIRS_FOLDER / f"part-{label:05}.parquet"
    with (
        suppress(FileExistsError),
        target.writing() as file,
        pq.ParquetWriter(file, PAIRS, store_schema=False, write_page_checksum=True) as writer,
    ):
        for x, y, values in close_pairs(moments, plan.options.epsilon):
            columns = [
                pa.DictionaryArray.from_arrays(np.zeros(len(x), np.int32), [plan.dataset.classes[label]])
            ]
            for side in x, y:
                images, places = np.divmod(side.astype(np.int32), plan.blocks)
                columns += [pa.DictionaryArray.from_arrays(images, paths), places]
            writer.write_table(pa.table([*columns, values], schema=PAIRS))


def report_duplicates(files: Iterable[Sequence[Any]], plan: ScreenPlan) -> dict[str, int]:
    """List each group of images with equal pixels. Memory holds 24 bytes an image, and the groups' paths."""
    counts = Counter(dict.fromkeys(("copies", "groups", "across_classes", "across_splits"), 0))
    lines = []
    for group in _equal_images(files, plan):
        crossing = {
            "across_classes": len({name.class_name for name in group}) > 1,
            "across_splits": len({name.split for name in group}) > 1,
        }
        counts.update(crossing, copies=len(group) - 1, groups=1)
        line = json.dumps({**crossing, "images": [name._asdict() for name in group]}, ensure_ascii=False)
        lines.append(line.encode() + b"\n")
    if lines:
        with suppress(FileExistsError):
            (plan.folder / DUPLICATES_FILE).write(b"".join(lines))
    return counts


def _equal_images(files: Iterable[Sequence[Any]], plan: ScreenPlan) -> Iterator[list[Name]]:
    content = bytearray()
    for name, length in files:
        content += (plan.folder / name).read(0, length)
    np.frombuffer(content, f"V{FINGERPRINT.itemsize}").sort()
    prints = np.frombuffer(content, FINGERPRINT)
    same = prints["hash"][1:] == prints["hash"][:-1]
    repeated = np.sort(prints[np.append(same, False) | np.append(False, same)], order="number")
    groups = defaultdict(list)
    names = names_of(plan.dataset, repeated["number"].astype(np.int64))
    for digest, named in zip(repeated["hash"].tolist(), names, strict=True):
        groups[digest].append(named)
    return iter(groups.values())
