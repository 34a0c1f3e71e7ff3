"""`howdah pack images`: a folder per class, an archive of one, or records, into a data set."""

import time
from dataclasses import dataclass
from math import ceil, prod
from typing import Any

from howdah.drivers.assembly import assemble
from howdah.drivers.export_tfrecord import export_tfrecord
from howdah.drivers.submission import JobRequest, default_workers, resolve_runner, run_job
from howdah.jobs.pack_images import PackImagesJob
from howdah.lib.datasets.manifest import SKIPPED_FILE, Dataset, is_dataset
from howdah.lib.datasets.splitting import SHARD_BYTES
from howdah.lib.errors import HowdahError
from howdah.lib.execution import Execution
from howdah.lib.images.archives import archive_kind
from howdah.lib.images.choosing import choose_preparation
from howdah.lib.images.files import ImageFile
from howdah.lib.images.limits import MOST_CLASSES
from howdah.lib.images.packing import PackPlan
from howdah.lib.images.preparation import ImageOptions, ImagePreparation
from howdah.lib.images.sources import Listing, RecordListing, listed
from howdah.lib.options import refuse_unknown
from howdah.lib.progress import log
from howdah.lib.records.options import OutputOptions
from howdah.lib.records.recognition import records_in_file
from howdah.lib.scratch import drafted
from howdah.lib.storage import Location, Place
from howdah.lib.wording import some_of

FILES_PER_TASK = 250_000  # bounds a map task's index, and the work that a failure loses


@dataclass(frozen=True)
class Packed:
    dataset: str
    records: int
    skipped: int
    classes: tuple[str, ...]
    splits: dict[str, int]  # rows in each
    preparation: ImagePreparation
    digest: str
    seconds: float


def pack_images(source: Place, destination: Place, **options: Any) -> Packed:
    """Pack into a new folder. The options are those of `OutputOptions`, `ImageOptions` and `Execution`."""
    source, destination = Location.parse(source), Location.parse(destination)
    execution, images = Execution.take_from(options), ImageOptions.take_from(options)
    output = OutputOptions.take_from(options)
    refuse_unknown(options)
    execution = resolve_runner(execution, source, destination)
    if output.format == "tfrecord":
        return _pack_as_tfrecord(source, destination, images, execution)
    return pack(source, destination, images, execution, destination)


def _pack_as_tfrecord(
    source: Location, destination: Location, images: ImageOptions, execution: Execution
) -> Packed:
    started = time.monotonic()
    destination.require_free()
    if is_dataset(source):
        images.refuse_for_packed(source)
        Execution(seed=execution.seed).refuse_for_packed(source)
    with drafted(destination) as draft:
        packed = source if is_dataset(source) else draft.parent / "packed"
        if packed != source:
            pack(source, packed, images, execution, destination)
        export_tfrecord(dataset := Dataset.open(packed), draft, execution)
    return _summary(dataset, destination, started)


def pack(
    source: Location, destination: Location, images: ImageOptions, execution: Execution, home: Location
) -> Packed:
    """`home` is where the data set will lie in the end, for messages: the caller may move it there."""
    started = time.monotonic()
    _check_places(source, destination)
    with drafted(destination) as draft:
        work = draft / "_work"
        work.make_folder()
        with listed(source, work, images) as listing:
            _check_layout(source, listing)
            preparation = choose_preparation(listing, images)
            workers = execution.workers or default_workers(execution)
            plan = _plan(listing, preparation, execution.seed or 0, workers, work)
            outputs = _run(plan, listing, workers, execution)
        _check_readable(source, *outputs["classes"])
        dataset = assemble(draft, plan, outputs)
        work.delete()
    _warn_of_losses(dataset, home, plan, outputs)
    return _summary(dataset, destination, started)


def _summary(dataset: Dataset, destination: Location, started: float) -> Packed:
    splits = {split: dataset.rows(split) for split in dataset.splits}
    return Packed(
        dataset=str(destination),
        records=sum(splits.values()),
        skipped=dataset.skipped,
        classes=dataset.classes,
        splits=splits,
        preparation=dataset.preparation,
        digest=dataset.digest,
        seconds=time.monotonic() - started,
    )


def _check_places(source: Location, destination: Location) -> None:
    if not (source.require().is_folder or archive_kind(source) or records_in_file(source)):
        raise HowdahError(
            f"{source} is not a folder, a tar or a zip, nor a TFRecord, IDX, CIFAR, Parquet or CSV file; "
            "give one of those."
        )
    if is_dataset(source):
        raise HowdahError(f"{source} is a packed data set already; give it to `howdah train` as it is.")
    destination.require_free()


def _check_layout(source: Location, listing: Listing) -> None:
    if isinstance(listing, RecordListing) and len(listing.classes) < 2:
        found = f"only one class, {listing.classes[0]!r}" if listing.classes else "no labelled images"
        raise HowdahError(
            f"{source} has {found}; give images of two classes or more, or check --label-column."
        )
    if len(listing.classes) < 2 and (table := next(filter(_is_table, listing), None)):
        raise HowdahError(
            f"{source} has images, but not two class folders; if {table.path!r} has the labels, "
            "give that file as the source."
        )
    _check_classes(source, listing.classes)
    if listing.layout.has_splits and listing.splits and "train" not in listing.splits:
        raise HowdahError(
            f"{source} has splits, but no classes under train; add them, or pack one split alone."
        )
    if nested := sorted(filter(listing.layout.is_nested, listing.folders)):
        log.warning("Folders inside a class's folder count as that class: %s.", some_of(nested))


def _is_table(file: ImageFile) -> bool:
    return file.path.lower().endswith((".csv", ".tsv", ".parquet", ".tfrecord"))


def _check_classes(source: Location, classes: list[str]) -> None:
    if len(classes) < 2:
        found = f"only one class, {classes[0]!r}" if classes else "no class folders with images"
        raise HowdahError(f"{source} has {found}; put the images of each class in a folder of their own.")
    if len(classes) > MOST_CLASSES:
        raise HowdahError(
            f"{source} has more than {MOST_CLASSES:,} classes; check that it is the right folder."
        )


def _check_readable(source: Location, classes: dict[str, Any]) -> None:
    _check_classes(source, classes["names"])
    if "train" not in classes["counts"]:
        raise HowdahError(f"None of the training images in {source} can be read; check the files.")


def _plan(
    listing: Listing, preparation: ImagePreparation, seed: int, workers: int, work: Location
) -> PackPlan:
    log.info("Packing %s files as %s (fit: %s).", f"{listing.count:,}", preparation, preparation.fit)
    most_shards = ceil(listing.count * prod(preparation.shape) / SHARD_BYTES)
    return PackPlan(
        container=str(listing.container),
        work=str(work),
        layout=listing.layout,
        classes=listing.classes,
        keep_splits=len(listing.splits) > 1,
        preparation=preparation,
        seed=seed,
        reducers=min(workers, most_shards),
        shard_bytes=SHARD_BYTES,
    )


def _run(plan: PackPlan, listing: Listing, workers: int, execution: Execution) -> dict[str, list[Any]]:
    shares = listing.shares(max(workers, ceil(listing.count / FILES_PER_TASK)))
    request = JobRequest(PackImagesJob, plan.to_json(), shares, reducers=plan.reducers, memory_mb=2048)
    progress = "Packing", listing.count, "files"
    outputs: dict[str, list[Any]] = {"shard": [], "classes": [], "skipped": []}
    for key, value in run_job(request, execution, Location.parse(plan.work), progress):
        outputs[key].append(value)
    return outputs


def _warn_of_losses(dataset: Dataset, destination: Location, plan: PackPlan, outputs: dict[str, Any]) -> None:
    for skipped in outputs["skipped"]:
        examples = "; ".join(f"{path!r} ({reason})" for path, reason in skipped["examples"])
        files = "1 file" if dataset.skipped == 1 else f"{dataset.skipped:,} files"
        log.warning("Skipped %s: %s. The full list is in %s.", files, examples, destination / SKIPPED_FILE)
    if unreadable := sorted(set(plan.classes) - set(dataset.classes)):
        log.warning("Folders with no readable image are not classes: %s.", some_of(unreadable))
    training = zip(dataset.classes, dataset.class_counts["train"], strict=True)
    if untrained := [name for name, count in training if not count]:
        log.warning("Classes with no training image cannot be learnt: %s.", some_of(untrained))
    if max(dataset.mean) < 16 and max(dataset.deviation) < 5:
        log.warning("The images are nearly black. If they use only 10 or 12 of 16 bits, scale them up first.")
