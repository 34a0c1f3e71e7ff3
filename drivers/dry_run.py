"""`howdah train --dry-run`: what a run will take. Nothing is written, and nothing is submitted."""

from dataclasses import dataclass, replace
from math import ceil
from typing import TYPE_CHECKING, Any, NamedTuple

from howdah.drivers.run_setup import RunSetup
from howdah.drivers.submission import JobRequest, bytes_to_ship, container_sizes, tasks_for
from howdah.lib.execution import Execution
from howdah.lib.hadoop_conf import site_properties
from howdah.lib.rounds.checkpoints import KEPT
from howdah.lib.rounds.cost import REPLICATION, exchange_seconds

if TYPE_CHECKING:
    from howdah.lib.training.plan import Plan
    from howdah.lib.training.table_plan import TablePlan

JOB_SECONDS = {"hadoop": 20, "spark": 15}  # to start a job and its Python
LOCAL_JOB_SECONDS = 2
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
    plan: "Plan | TablePlan"


class Stretch(NamedTuple):
    """Rounds on one net. A run that prunes has two."""

    rounds: int
    seconds: float  # of one worker's steps
    weights: int


class Workload(NamedTuple):
    plan: "Plan | TablePlan"
    request: JobRequest
    execution: Execution
    data_bytes: int  # that packing would write
    stretches: list[Stretch]
    flops: int


def estimate_training(setup: RunSetup[Any, Any], work: Workload) -> DryRun:
    """The hours assume that every container is granted, on cores like this machine's and 1 Gb/s."""
    plan, request, execution, data_bytes, stages, flops = work
    on_yarn, tasks = execution.runner == "hadoop", tasks_for(plan.workers, execution, request.threads)
    request = replace(request, inputs=[[]] * tasks)
    task_mb, master_mb, python_bytes = execution.memory or request.memory_mb, 0, 0
    if on_yarn:
        granted = container_sizes(request, execution)
        task_mb, master_mb = granted.task.memory_mb, granted.master.memory_mb
        python_bytes = bytes_to_ship(request, execution)
    cuts = len(stages) - 1
    # A checkpoint has the weights, their momentum and each worker's; two rounds' files may be there at once.
    copies = (KEPT + 1) * (plan.workers + 2) + 2 * (plan.workers + 1) + cuts * COPIES_LEFT_BY_A_CUT
    state_bytes = copies * 4 * stages[0].weights
    jobs = bool(data_bytes) + (plan.rounds if setup.rounds.rounds == "jobs" else len(stages)) + cuts + 1
    seconds: float = jobs * JOB_SECONDS.get(str(execution.runner), LOCAL_JOB_SECONDS)
    for stage in stages:
        seconds += ceil(plan.workers / tasks) * stage.seconds
        if not setup.run.folder.is_local:
            seconds += stage.rounds * exchange_seconds(4 * stage.weights, tasks)
    return DryRun(
        containers=tasks + on_yarn,
        task_memory_mb=task_mb,
        task_cores=request.threads,
        memory_mb=tasks * task_mb + master_mb,
        # While packing, the shuffled rows lie beside the shards that are made from them.
        store_bytes=python_bytes + data_bytes + max(data_bytes, state_bytes),
        replication=1
        if setup.run.folder.is_local
        else int(site_properties().get("dfs.replication", REPLICATION)),
        hours=seconds / 3600,
        rounds=plan.rounds,
        flops=flops,
        plan=plan,
    )
