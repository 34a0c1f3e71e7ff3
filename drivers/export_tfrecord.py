"""A packed data set into a folder of TFRecord files, one for each shard."""

from howdah.drivers.submission import JobRequest, default_workers, run_job
from howdah.jobs.export_tfrecord import ExportTFRecordJob
from howdah.lib.arrays import equal_ranges
from howdah.lib.datasets.manifest import SKIPPED_FILE, Dataset
from howdah.lib.execution import Execution
from howdah.lib.storage import Location


def export_tfrecord(dataset: Dataset, draft: Location, execution: Execution) -> None:
    """`draft` is the folder to fill, which the caller renames into place."""
    work = draft / "_work"
    work.make_folder()
    shards = [shard for split in dataset.splits.values() for shard in split]
    tasks = min(len(shards), execution.workers or default_workers(execution))
    inputs = [shards[share.start : share.stop] for share in equal_ranges(len(shards), tasks)]
    request = JobRequest(ExportTFRecordJob, {"data": str(dataset.location), "work": str(work)}, inputs)
    progress = "Writing TFRecords", sum(shard.rows for shard in shards), "images"
    written = dict(run_job(request, execution, work, progress))
    for name, split in dataset.splits.items():
        for number, shard in enumerate(split):
            (work / written[shard.name]).rename(draft / f"{name}-{number:05}-of-{len(split):05}.tfrecord")
    if (dataset.location / SKIPPED_FILE).exists():
        (dataset.location / SKIPPED_FILE).copy_to(draft / SKIPPED_FILE)
    work.delete()
