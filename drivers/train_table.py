"""Training on a table: its options, its plan and its rounds."""

import time
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from howdah.drivers.dry_run import Stretch, Workload
from howdah.drivers.run_setup import Settings
from howdah.drivers.run_table import TableSetup
from howdah.drivers.submission import JobRequest
from howdah.drivers.training_rounds import TrainingRounds, dropped_workers
from howdah.jobs.train_table import TrainTableJob
from howdah.lib.dense.batches import CACHE_BYTES, shard_bytes
from howdah.lib.dense.options import NetOptions, choose_net
from howdah.lib.execution import Execution
from howdah.lib.options import Options, refuse_unknown
from howdah.lib.progress import log
from howdah.lib.rounds.algorithm import Assignment
from howdah.lib.rounds.checkpoints import NOTHING
from howdah.lib.rounds.lease import Lease
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.rounds.run import Run
from howdah.lib.rounds.spill import WORKERS_IN_MEMORY
from howdah.lib.storage import Location
from howdah.lib.tables.dataset import TableDataset
from howdah.lib.tables.options import TableOptions
from howdah.lib.training.options import StepOptions
from howdah.lib.training.table_plan import TablePlan, make_table_plan
from howdah.mappers.train_table import TableTrainer

SECONDS_A_STEP, FLOPS_A_SECOND = 1e-4, 5e10  # roughly, on one core
LIBRARIES_MB = 400
WEIGHT_COPIES = 12  # shared state, the gradient, Adam's work, the exchange and a checkpoint on its way
TIMED_STEPS = 8


@dataclass(frozen=True)
class TableTraining(TableSetup[TablePlan]):
    shaping_execution = ("workers",)

    training: StepOptions
    net: NetOptions

    @classmethod
    def parse(cls, source: Location, run: Run, options: dict[str, Any]) -> Self:
        training, net = StepOptions.take_from(options), NetOptions.take_from(options)
        rounds, execution = RoundOptions.take_from(options), Execution.take_from(options)
        table = TableOptions.take_from(options)
        refuse_unknown(options)
        return cls(source, run, execution, rounds, table, training, net)

    @property
    def command(self) -> str:
        return "train"

    def shaping_options(self) -> list[Options]:
        return [self.training, self.net]

    def new_plan(self, dataset: TableDataset) -> TablePlan:
        net, execution = choose_net(self.net, dataset), self.execution
        return make_table_plan(
            self.training, net, dataset.rows("train"), execution.workers, execution.seed or 0
        )

    def recall_plan(self, stored: Settings) -> TablePlan:
        return TablePlan(**stored)

    def make_model(self, dataset: TableDataset, plan: TablePlan, lease: Lease) -> None:
        log.info(
            f"Training a {plan.net_name} net for {plan.epochs:g} epochs: "
            f"{plan.workers} × {plan.batch} rows a step, {plan.steps_per_round} steps a round."
        )
        rounds = TrainingRounds(plan, self._execution(plan), self.rounds, lease)
        start = plan.net.initial(np.random.default_rng(plan.seed))
        self.save_model(dataset, plan.net, rounds.run(self.run, _request(dataset, plan), start))

    def measure(self, dataset: TableDataset, plan: TablePlan) -> Settings:
        return self.measure_model(dataset) | {
            "rounds": plan.rounds,
            "flops": plan.flops,
            "forward_flops": plan.net.forward_flops,
            "unpruned_forward_flops": plan.net.forward_flops,
            "dropped": dropped_workers(self.run),
        }

    def workload(self) -> Workload:
        dataset, data_bytes = self._forecast() if self.needs_packing else (TableDataset.open(self.source), 0)
        plan = self.plan_for(dataset)
        stretch = Stretch(plan.rounds, plan.steps * _step_seconds(plan), plan.net.size)
        return Workload(
            plan, _request(dataset, plan), self._execution(plan), data_bytes, [stretch], plan.flops
        )

    def _forecast(self) -> tuple[TableDataset, int]:
        from howdah.drivers.pack_table_plan import resolved
        from howdah.lib.tables.sources import TableSource
        from howdah.lib.training.table_forecast import forecast_table

        table = TableSource.open(self.source, self.packing)
        return forecast_table(table, resolved(self.packing, table))

    def _execution(self, plan: TablePlan) -> Execution:
        """A lone worker has nothing to share, so on this machine a task would only add its start-up."""
        is_alone = plan.workers == 1 and self.source.is_local and self.run.folder.is_local
        seconds = plan.workers * plan.steps * SECONDS_A_STEP + plan.flops / FLOPS_A_SECOND
        return self.execution_for(0 if is_alone else seconds)


def _request(dataset: TableDataset, plan: TablePlan) -> JobRequest:
    settings = {"data": str(dataset.location), "plan": asdict(plan)}
    return JobRequest(TrainTableJob, settings, inputs=[], memory_mb=_task_memory_mb(dataset, plan))


def _task_memory_mb(dataset: TableDataset, plan: TablePlan) -> int:
    """Enough for a task that is dealt every worker, as one may be."""
    shard = shard_bytes(dataset)
    cache = (
        min(len(dataset.splits["train"]) * shard, max(CACHE_BYTES, shard)) + 3 * shard
    )  # and one in reading
    copies = WEIGHT_COPIES + 3 * min(plan.workers, WORKERS_IN_MEMORY)
    values = copies * plan.net.size + 4 * plan.batch * sum(plan.net.widths)
    outcomes = 16 * plan.batch * len(plan.steps_of(0))
    return LIBRARIES_MB + ((cache + 4 * values + outcomes) >> 20)


def _step_seconds(plan: TablePlan) -> float:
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
