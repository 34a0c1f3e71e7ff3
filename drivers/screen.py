"""`howdah screen`: keep the training images, or the blocks of them, that are like their class."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from math import ceil, comb, prod
from typing import Any

import xxhash

from howdah.drivers.assembly import assemble, gather
from howdah.drivers.pack_images import pack
from howdah.drivers.submission import JobRequest, Pairs, default_workers, resolve_runner, run_job
from howdah.jobs.base import HowdahJob
from howdah.jobs.screen import ScreenJob
from howdah.jobs.screen_rows import ScreenRowsJob
from howdah.lib.datasets.manifest import SKIPPED_FILE, UNSCREENED_FOLDER, Dataset, is_dataset
from howdah.lib.datasets.splitting import SHARD_BYTES
from howdah.lib.errors import HowdahError
from howdah.lib.execution import Execution
from howdah.lib.images.packing import ShardPlan
from howdah.lib.images.preparation import ImageOptions, ImagePreparation
from howdah.lib.options import refuse_unknown
from howdah.lib.progress import log
from howdah.lib.scoring.inputs import PackedInputs, Piece
from howdah.lib.scoring.mismatch import refuse_table
from howdah.lib.scratch import drafted
from howdah.lib.screening.exchange import DUPLICATES_FILE, KEPT_FILE, PAIRS_FOLDER, ScreenPlan
from howdah.lib.screening.options import MOST_PAIRS, ScreenOptions
from howdah.lib.screening.record import Screening
from howdah.lib.screening.sheet import SHEET_FILE, contact_sheet
from howdah.lib.screening.tally import DROPPED_FILE, Tally
from howdah.lib.storage import Location, Place
from howdah.lib.wording import some_of

ROWS_PER_TASK = 2_000_000  # bounds a map task's index of its spills
MEMORY_MB = 2048


@dataclass(frozen=True)
class Screened:
    dataset: str
    output: str
    records: int  # images in the new set
    skipped: int  # files that could not be packed
    dropped: int  # training images
    dropped_by_class: dict[str, int]
    spared_classes: tuple[str, ...]  # plain images are usual in them, so none is dropped
    blocks: int  # of the training images
    kept: int  # of those blocks
    duplicates: dict[str, int]  # copies, groups, and the groups across_classes and across_splits
    splits: dict[str, int]  # rows in each
    contact_sheet: str
    digest: str
    seconds: float


def screen(data: Place, destination: Place, **options: Any) -> Screened:
    """Write a new data set. The options are those of `ScreenOptions`, `ImageOptions` and `Execution`."""
    data, destination = Location.parse(data), Location.parse(destination)
    execution, images = Execution.take_from(options), ImageOptions.take_from(options)
    screening = ScreenOptions.take_from(options)
    refuse_unknown(options)
    refuse_table(data, "`howdah screen`", images.image_column)
    execution = resolve_runner(execution, data, destination)
    return screen_into(data, destination, screening, images, execution, destination)


def screen_into(
    data: Location,
    destination: Location,
    options: ScreenOptions,
    images: ImageOptions,
    execution: Execution,
    home: Location,
) -> Screened:
    """`home` is where the data set will lie in the end, for messages: the caller may move it there."""
    started = time.monotonic()
    data.require()
    destination.require_free()
    destination.require_outside(data)
    execution = replace(execution, workers=execution.workers or default_workers(execution))
    with drafted(destination) as draft:
        work = draft / "_work"
        work.make_folder()
        source = _packed(data, work, images, execution, home)
        plan = ScreenPlan(str(source.location), str(work), options.settled_for(source.preparation))
        _prepare_pairs(plan)
        duplicates = _find_survivors(plan, execution)
        tally = Tally.gathered(plan)
        dataset = _write_dataset(draft, plan, tally, execution)
        _write_reports(draft, plan, tally)
        work.delete()
    _warn(source, tally, duplicates, home)
    if options.output != "images" and tally.kept_whole:
        log.warning(
            "Images that passed with no surviving block keep all their blocks: %s. "
            "Unless they are plain, lower --epsilon or --support.",
            f"{tally.kept_whole:,}",
        )
    return Screened(
        dataset=str(destination),
        output=options.output,
        records=sum(map(source.rows, source.splits)) - len(tally.dropped),
        skipped=source.skipped,
        dropped=len(tally.dropped),
        dropped_by_class=tally.dropped_by_class,
        spared_classes=tuple(tally.spared),
        blocks=source.rows("train") * plan.blocks,
        kept=tally.kept_blocks,
        duplicates=duplicates,
        splits={split: dataset.rows(split) for split in dataset.splits},
        contact_sheet=str(home / SHEET_FILE),
        digest=dataset.digest,
        seconds=time.monotonic() - started,
    )


def _packed(
    data: Location, work: Location, images: ImageOptions, execution: Execution, home: Location
) -> Dataset:
    if not is_dataset(data):
        pack(data, work / "packed", images, execution, home)
        return Dataset.open(work / "packed")
    images.refuse_for_packed(data)
    dataset = Dataset.open(data)
    if dataset.screening:
        log.warning("%s is screened already, so this starts afresh from the whole images that passed.", data)
    return dataset.unscreened()


def _prepare_pairs(plan: ScreenPlan) -> None:
    if not plan.options.pairs:
        return
    pairs = sum(comb(images * plan.blocks, 2) for images in plan.dataset.class_counts["train"])
    if pairs > MOST_PAIRS:
        raise HowdahError(
            f"The classes have {pairs:,} pairs of blocks, and --pairs takes at most {MOST_PAIRS:,}; "
            "give fewer images or a larger --block, or leave --pairs out: screening does not need it."
        )
    (plan.folder / PAIRS_FOLDER).make_folder()


def _shares(plan: ScreenPlan, tasks: int) -> list[Iterable[Piece]]:
    """Training images cost far more than the others, so each task gets its part of each split."""
    by_split = (PackedInputs(plan.dataset, split).shares(1, tasks) for split in plan.dataset.splits)
    return [chain(*parts) for parts in zip_longest(*by_split, fillvalue=())]


def _run(
    job: type[HowdahJob],
    settings: dict[str, Any],
    reducers: int,
    phase: str,
    plan: ScreenPlan,
    execution: Execution,
) -> Pairs:
    images = sum(map(plan.dataset.rows, plan.dataset.splits))
    rows = images * (plan.blocks if plan.options.output == "tiles" else 1)
    shares = _shares(plan, max(execution.workers or 1, ceil(rows / ROWS_PER_TASK)))
    request = JobRequest(job, settings, shares, reducers=reducers, memory_mb=MEMORY_MB)
    return run_job(request, execution, plan.folder, (phase, images, "images"))


def _find_survivors(plan: ScreenPlan, execution: Execution) -> dict[str, int]:
    """The verdicts stay on the store. Returns the counts of duplicates."""
    reducers = min(execution.workers or 1, len(plan.dataset.classes))
    return dict(_run(ScreenJob, plan.to_json(), reducers, "Screening", plan, execution))["duplicates"]


def _write_dataset(draft: Location, plan: ScreenPlan, tally: Tally, execution: Execution) -> Dataset:
    source, options = plan.dataset, plan.options
    (plan.folder / KEPT_FILE).write(tally.kept.tobytes())
    sets = [_shard_plan("whole", source.preparation, plan, execution)]
    if options.output != "images":
        sets.append(_shard_plan("screened", options.rows_from(source.preparation), plan, execution))
    settings = {"plan": plan.to_json(), "sets": [each.to_json() for each in sets]}
    outputs: list[dict[str, list[Any]]] = [defaultdict(list) for _ in sets]
    reducers = max(each.reducers for each in sets)
    for (number, kind), value in _run(ScreenRowsJob, settings, reducers, "Writing", plan, execution):
        outputs[number][kind].append(value)
    if source.skipped:
        for each, output in zip(sets, outputs, strict=True):
            (source.location / SKIPPED_FILE).copy_to(Location.parse(each.work) / SKIPPED_FILE)
            output["skipped"].append({"count": source.skipped})
    if options.output == "images":
        return assemble(draft, sets[0], outputs[0])
    whole = assemble(draft / UNSCREENED_FOLDER, sets[0], outputs[0])
    return _joined(gather(draft, sets[1], outputs[1]), whole, Screening.of(options, tally.reference))


def _shard_plan(name: str, rows: ImagePreparation, plan: ScreenPlan, execution: Execution) -> ShardPlan:
    source, work = plan.dataset, plan.folder / name
    work.make_folder()
    most_shards = ceil(source.rows("train") * prod(source.preparation.shape) / SHARD_BYTES)
    reducers = min(execution.workers or 1, most_shards)
    return ShardPlan(str(work), list(source.classes), rows, execution.seed or 0, reducers, SHARD_BYTES)


def _joined(rows: Dataset, whole: Dataset, screening: Screening) -> Dataset:
    """The screened training rows, with the held-out images of `whole`."""
    held_out = {
        split: tuple(shard._replace(name=f"{UNSCREENED_FOLDER}/{shard.name}") for shard in shards)
        for split, shards in whole.splits.items()
    }
    dataset = replace(
        rows,
        splits=held_out | rows.splits,
        class_counts=whole.class_counts | rows.class_counts,
        digest=xxhash.xxh3_128_hexdigest(
            json.dumps([rows.digest, whole.digest, screening.to_json()]).encode()
        ),
        screening=screening,
    )
    dataset.write_manifest()
    return dataset


def _write_reports(draft: Location, plan: ScreenPlan, tally: Tally) -> None:
    (draft / SHEET_FILE).write(contact_sheet(plan, tally))
    if len(tally.dropped):
        tally.write_dropped(plan, draft / DROPPED_FILE)
    for name in DUPLICATES_FILE, PAIRS_FOLDER:
        if (plan.folder / name).exists():
            (plan.folder / name).rename(draft / name)


def _warn(source: Dataset, tally: Tally, duplicates: dict[str, int], home: Location) -> None:
    if tally.spared:
        log.warning(
            "Over a quarter of the images have no edges in these classes, which therefore lose none: %s. "
            "If they are dim rather than plain, lower --edge-threshold.",
            some_of(tally.spared),
        )
    sizes = dict(zip(source.classes, source.class_counts["train"], strict=True))
    if thinned := [name for name, lost in tally.dropped_by_class.items() if 10 * lost > sizes[name]]:
        log.warning(
            "Classes that lost over a tenth of their training images: %s. Look at %s, and if they are good, "
            "lower --edge-threshold: at 0, every image passes.",
            some_of(thinned),
            home / SHEET_FILE,
        )
    harms = {
        "across_classes": "more than one class",
        "across_splits": "more than one split, which flatters scores",
    }
    for key, harm in harms.items():
        if count := duplicates[key]:
            pictures = "1 picture is" if count == 1 else f"{count:,} pictures are"
            log.warning("%s in %s. See %s.", pictures, harm, home / DUPLICATES_FILE)
