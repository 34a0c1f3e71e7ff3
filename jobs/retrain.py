"""Retrain a net after a cut, as `TrainJob` trains one."""

from dataclasses import replace
from typing import TYPE_CHECKING

from howdah.jobs.train import TrainJob
from howdah.lib.compression.teaching import TaughtBatches
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.training.plan import Plan, Stage

if TYPE_CHECKING:
    from howdah.mappers.train import Trainer


class RetrainJob(TrainJob):
    """More settings: the model's `mean` and `deviation`; and the share to `distil`, with its `lessons`."""

    def trainer(self, dataset: Dataset, plan: Plan, stage: Stage) -> "Trainer":
        dataset = replace(dataset, mean=self.settings["mean"], deviation=self.settings["deviation"])
        trainer = super().trainer(dataset, plan, stage)
        if share := self.settings["distil"]:
            trainer.batches = TaughtBatches(dataset, plan, self.place("lessons"), share)
        return trainer


if __name__ == "__main__":
    RetrainJob.run()
