"""What the rounds of a dense net need in memory and time, on a table or on windows."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from howdah.drivers.submission import JobRequest
from howdah.jobs.rounds import RoundsJob
from howdah.lib.datasets.manifest import Shard
from howdah.lib.dense.batches import CACHE_BYTES, shard_bytes
from howdah.lib.rounds.algorithm import Assignment
from howdah.lib.rounds.checkpoints import NOTHING
from howdah.lib.rounds.spill import WORKERS_IN_MEMORY
from howdah.lib.training.table_plan import TablePlan
from howdah.mappers.train_table import TableTrainer

SECONDS_A_STEP, FLOPS_A_SECOND = 1e-4, 5e10  # roughly, on one core
LIBRARIES_MB = 400
WEIGHT_COPIES = 12  # shared state, the gradient, Adam's work, the exchange and a checkpoint on its way
TIMED_STEPS = 8


def dense_request(
    job: type[RoundsJob], plan: TablePlan, shards: Sequence[Shard], settings: dict[str, Any]
) -> JobRequest:
    return JobRequest(job, {"plan": asdict(plan)} | settings, [], memory_mb=_task_memory_mb(shards, plan))


def rough_seconds(plan: TablePlan) -> float:
    return plan.workers * plan.steps * SECONDS_A_STEP + plan.flops / FLOPS_A_SECOND


def _task_memory_mb(shards: Sequence[Shard], plan: TablePlan) -> int:
    """Enough for a task that is dealt every worker, as one may be."""
    shard = shard_bytes(shards, plan.inputs)
    cache = min(len(shards) * shard, max(CACHE_BYTES, shard)) + 3 * shard  # and one in reading
    copies = WEIGHT_COPIES + 3 * min(plan.workers, WORKERS_IN_MEMORY)
    values = copies * plan.net.size + 4 * plan.batch * sum(plan.net.widths)
    outcomes = 16 * plan.batch * len(plan.steps_of(0))
    return LIBRARIES_MB + ((cache + 4 * values + outcomes) >> 20)


def step_seconds(plan: TablePlan) -> float:
    """From the quicker of two short rounds of real steps on noise."""
    random, seconds = np.random.default_rng(0), []
    inputs = random.standard_normal((plan.batch, plan.inputs), np.float32)
    batch = inputs, random.integers(plan.outputs, size=plan.batch).astype(np.float32)
    short = replace(plan, steps=TIMED_STEPS, steps_per_round=TIMED_STEPS)
    trainer, start = TableTrainer(short, lambda _, steps: [batch] * len(steps)), plan.net.initial(random, 1)
    for _ in range(2):
        started = time.perf_counter()
        trainer(Assignment(0, 0, start, NOTHING, lambda: None))
        seconds.append(time.perf_counter() - started)
    return min(seconds) / TIMED_STEPS
