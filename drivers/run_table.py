"""What `train` and `evolve` share on a table: packing it into the run, and scoring the model."""

import os
from dataclasses import dataclass, replace

from howdah.drivers.run_setup import Planned, RunSetup, Settings
from howdah.drivers.submission import resolve_runner, runner_for_work
from howdah.lib.arrays import Floats
from howdah.lib.dense.model import TableModel
from howdah.lib.dense.net import DenseNet
from howdah.lib.execution import Execution
from howdah.lib.storage import Location
from howdah.lib.tables.dataset import TableDataset
from howdah.lib.tables.options import TableOptions

BLAS_KERNEL = "OPENBLAS_CORETYPE"


@dataclass(frozen=True)
class TableSetup(RunSetup[TableDataset, Planned]):
    """`execution` is as the user gave it, so that each job may run in the driver if it is small."""

    kind = "table"

    packing: TableOptions

    def check(self) -> None:
        resolve_runner(self.execution, self.source, self.run.folder)
        super().check()

    def execution_for(self, seconds: float) -> Execution:
        """For rounds whose work would take about this long on one core."""
        execution = runner_for_work(self.execution, seconds, self.source, self.run.folder)
        if execution.runner == "hadoop" and (kernel := os.environ.get(BLAS_KERNEL)):
            # Each kernel rounds in its own way, and YARN's tasks do not inherit the driver's choice.
            passed = [f"mapreduce.{phase}.env.{BLAS_KERNEL}={kernel}" for phase in ("map", "reduce")]
            return replace(execution, properties=(*passed, *execution.properties))
        return execution

    def open_dataset(self, location: Location) -> TableDataset:
        return TableDataset.open(location)

    def fingerprint(self) -> str:
        from howdah.lib.tables.sources import table_fingerprint

        return table_fingerprint(self.source)

    def pack_into(self, draft: Location) -> None:
        from howdah.drivers.pack_table import pack  # a packed table does without its imports

        pack(self.source, draft, self.packing, self.execution, home=self.run.data)

    def save_model(self, dataset: TableDataset, net: DenseNet, weights: Floats) -> None:
        TableModel(net, weights, dataset.preparation).save(self.run.model)

    def measure_model(self, dataset: TableDataset) -> Settings:
        """`digest`, `accuracy`, `macro_f1`, `recall`, `rmse`, `split`, `records` and `skipped`."""
        unscored: Settings = {"accuracy": None, "macro_f1": None, "recall": {}, "rmse": None}
        return {"digest": TableModel.load(self.run.model).digest, **self.held_out_scores(dataset, unscored)}
