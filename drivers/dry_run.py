"""`howdah train --dry-run`: what a run will take. Nothing is written, and nothing is submitted."""

import time
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from howdah.drivers.submission import bytes_to_ship, container_sizes, tasks_for
from howdah.drivers.training_setup import TrainingSetup, training_request
from howdah.jobs.runners.threads import limited_threads
from howdah.lib.datasets.manifest import Dataset, is_dataset
from howdah.lib.hadoop_conf import site_properties
from howdah.lib.images.forecast import forecast_dataset
from howdah.lib.nets.weights import Layout
from howdah.lib.rounds.checkpoints import KEPT
from howdah.lib.rounds.cost import REPLICATION, exchange_seconds
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.training.plan import Plan, Stage

JOB_SECONDS = {"hadoop": 20, "spark": 15}  # to start a job and its Python
LOCAL_JOB_SECONDS = 2
TIMED_STEPS = 3
COPIES_LEFT_BY_A_CUT = 4  # of the weights: the models before and after, and a checkpoint of two rows


@dataclass(frozen=True)
class DryRun:
    containers: int  # or processes, off YARN
    task_memory_mb: int  # a whole container on the hadoop runner; elsewhere, Python's part
    task_cores: int
    memory_mb: int  # in all, with YARN's application master
    store_bytes: int  # at the peak, before replication
    replication: int
    hours: float
    rounds: int
    flops: int
    plan: Plan


def estimate_training(setup: TrainingSetup, options: RoundOptions) -> DryRun:
    """The hours assume that every container is granted, on cores like this machine's and 1 Gb/s."""
    execution, on_yarn = setup.execution, setup.execution.runner == "hadoop"
    if is_dataset(setup.source):
        dataset, data_bytes = Dataset.open(setup.source), 0
    else:
        dataset, data_bytes = forecast_dataset(setup.source, setup.images)
        # Choosing it needs packed pixels, and costs the same either way.
        setup = replace(setup, training=replace(setup.training, augment=setup.training.augment or "shift"))
    stored = setup.run.settings()
    plan = Plan(**stored["plan"]) if stored else setup.new_plan(dataset)
    tasks = tasks_for(plan.workers, execution, plan.threads)
    stages = plan.stages(dataset, plan.foreseen_architecture(dataset))
    request = replace(training_request(dataset, plan, stages[0]), inputs=[[]] * tasks)
    task_mb, master_mb, python_bytes = execution.memory or request.memory_mb, 0, 0
    if on_yarn:
        granted = container_sizes(request, execution)
        task_mb, master_mb = granted.task.memory_mb, granted.master.memory_mb
        python_bytes = bytes_to_ship(request, execution)
    cuts = len(stages) - 1
    # A checkpoint has the weights, their momentum and each worker's; two rounds' files may be there at once.
    copies = (KEPT + 1) * (plan.workers + 2) + 2 * (plan.workers + 1) + cuts * COPIES_LEFT_BY_A_CUT
    state_bytes = copies * _weight_bytes(stages[0])
    jobs = bool(data_bytes) + (plan.rounds if options.rounds == "jobs" else len(stages)) + cuts + 1
    seconds: float = jobs * JOB_SECONDS.get(str(execution.runner), LOCAL_JOB_SECONDS)
    for stage in stages:
        seconds += plan.steps_in(stage) * ceil(plan.workers / tasks) * step_seconds(dataset, plan, stage)
        if not setup.run.folder.is_local:
            seconds += len(stage.rounds) * exchange_seconds(_weight_bytes(stage), tasks)
    return DryRun(
        containers=tasks + on_yarn,
        task_memory_mb=task_mb,
        task_cores=plan.threads,
        memory_mb=tasks * task_mb + master_mb,
        # While packing, the shuffled rows lie beside the shards that are made from them.
        store_bytes=python_bytes + data_bytes + max(data_bytes, state_bytes),
        replication=1
        if setup.run.folder.is_local
        else int(site_properties().get("dfs.replication", REPLICATION)),
        hours=seconds / 3600,
        rounds=plan.rounds,
        flops=plan.flops(stages),
        plan=plan,
    )


def _weight_bytes(stage: Stage) -> int:
    return 4 * Layout(stage.architecture).size


def step_seconds(dataset: Dataset, plan: Plan, stage: Stage) -> float:
    """The quickest of a few real steps on noise. The first also compiles."""
    from howdah.mappers.train import Trainer

    trainer, random = Trainer(dataset, plan, stage), np.random.default_rng(0)
    trainer.weights.numpy()[:] = trainer.layout.initial(plan.seed)
    images = random.standard_normal((plan.batch, *dataset.preparation.shape), np.float32)
    labels, seconds = random.integers(len(dataset.classes), size=plan.batch), []
    with limited_threads(plan.threads):
        for _ in range(TIMED_STEPS):
            started = time.perf_counter()
            trainer.step(images, labels, 0)
            seconds.append(time.perf_counter() - started)
    return min(seconds)
