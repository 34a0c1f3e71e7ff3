"""Training on a table: its options, its plan and its rounds."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from howdah.drivers.dense_rounds import dense_request, rough_seconds, step_seconds
from howdah.drivers.dry_run import Stretch, Workload
from howdah.drivers.run_setup import Settings
from howdah.drivers.run_table import TableSetup
from howdah.drivers.submission import JobRequest
from howdah.drivers.training_rounds import TrainingRounds, dropped_workers
from howdah.jobs.train_table import TrainTableJob
from howdah.lib.dense.options import NetOptions, choose_net
from howdah.lib.execution import Execution
from howdah.lib.options import Options, refuse_unknown
from howdah.lib.progress import log
from howdah.lib.rounds.lease import Lease
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.rounds.run import Run
from howdah.lib.storage import Location
from howdah.lib.tables.dataset import TableDataset
from howdah.lib.tables.options import TableOptions
from howdah.lib.training.options import StepOptions
from howdah.lib.training.table_plan import TablePlan, make_table_plan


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
        stretch = Stretch(plan.rounds, plan.steps * step_seconds(plan), plan.net.size)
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
        return self.execution_for(rough_seconds(plan), plan.workers)


def _request(dataset: TableDataset, plan: TablePlan) -> JobRequest:
    return dense_request(TrainTableJob, plan, dataset.splits["train"], {"data": str(dataset.location)})
