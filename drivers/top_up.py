"""A copy of a data set in whose training split the rare classes are topped up."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import xxhash

from howdah.drivers.assembly import gather
from howdah.drivers.submission import JobRequest, default_workers, resolve_runner, run_job
from howdah.jobs.top_up import TopUpJob
from howdah.lib.datasets.manifest import Dataset, is_dataset
from howdah.lib.datasets.splitting import SHARD_BYTES
from howdah.lib.execution import Execution
from howdah.lib.images.packing import ShardPlan
from howdah.lib.progress import log
from howdah.lib.storage import Location
from howdah.lib.transfer.balance import top_up_factors


def top_up(
    dataset: Dataset, destination: Location, execution: Execution, scratch: Location, seed: int
) -> Dataset:
    """`dataset` itself if it is near enough balanced, or screened. A complete `destination` is reused.

    The held-out splits, the mean and the deviation stay as they are. `scratch` is a folder on the same store.
    """
    factors = top_up_factors(dataset.class_counts["train"])
    if factors is None or dataset.screening:
        return dataset
    if not is_dataset(destination):
        work = scratch.new_hidden_name()
        work.make_folder()
        execution = resolve_runner(replace(execution, threads=1), dataset.location, scratch)
        made = _run(dataset, factors, work, execution, seed)
        made.write_manifest()
        made.location.rename(destination)
        work.delete()
        log.info(f"Topped up rare classes: {dataset.rows('train'):,} images became {made.rows('train'):,}.")
    return Dataset.open(destination)


def _run(dataset: Dataset, factors: list[float], work: Location, execution: Execution, seed: int) -> Dataset:
    draft = work / "data"
    draft.make_folder()
    for split in dataset.splits.keys() - {"train"}:
        (draft / split).make_folder()
    orders = [[split, number] for split, shards in dataset.splits.items() for number in range(len(shards))]
    tasks = min(execution.workers or default_workers(execution), len(dataset.splits["train"]))
    plan = ShardPlan(str(work), list(dataset.classes), dataset.preparation, seed, tasks, SHARD_BYTES)
    settings = {"data": str(dataset.location), "draft": str(draft), "factors": factors}
    inputs = [orders[task::tasks] for task in range(tasks)]
    request = JobRequest(TopUpJob, settings | {"plan": plan.to_json()}, inputs, reducers=tasks)
    progress = "Topping up", sum(map(dataset.rows, dataset.splits)), "images"
    outputs: dict[str, list[Any]] = defaultdict(list)
    for key, value in run_job(request, execution, work, progress):
        outputs[key].append(value)
    training = gather(draft, plan, outputs)
    return replace(
        dataset,
        location=draft,
        splits=dataset.splits | training.splits,
        class_counts=dataset.class_counts | training.class_counts,
        skipped=0,
        digest=xxhash.xxh3_128_hexdigest((dataset.digest + training.digest).encode()),
    )
