"""Fine-tune the tail of a net on its frozen trunk's cached maps."""

from typing import TYPE_CHECKING

from howdah.jobs.train import TrainJob
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.training.plan import Plan, Stage
from howdah.lib.transfer.cache import FeatureCache
from howdah.lib.transfer.plan import TuningPlan

if TYPE_CHECKING:
    from howdah.mappers.train import Trainer


class TuneJob(TrainJob):
    """Settings: those of `TrainJob`, whose `stage` is the tail, and `cache`, which `TrunkJob` filled."""

    PRELOAD = ("howdah.mappers.tune",)
    PLAN = TuningPlan

    def trainer(self, dataset: Dataset, plan: Plan, stage: Stage) -> "Trainer":
        from howdah.mappers.tune import Tuner

        return Tuner(dataset, plan, stage, FeatureCache(self.place("cache")))


if __name__ == "__main__":
    TuneJob.run()
