"""What `train` and `evolve` share on a table: packing it into the run, and scoring the model."""

from dataclasses import dataclass

from howdah.drivers.run_setup import Planned, RunSetup, Settings
from howdah.lib.arrays import Floats
from howdah.lib.dense.model import TableModel
from howdah.lib.dense.net import DenseNet
from howdah.lib.storage import Location
from howdah.lib.tables.dataset import TableDataset
from howdah.lib.tables.options import TableOptions


@dataclass(frozen=True)
class TableSetup(RunSetup[TableDataset, Planned]):
    """`execution` is as the user gave it, so that each job may run in the driver if it is small."""

    kind = "table"

    packing: TableOptions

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
