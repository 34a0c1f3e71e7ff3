"""Train a dense net on windows: LAW-weighted Adam steps in the mapper, a robust update in the reducer."""

from howdah.jobs.rounds import RoundsJob
from howdah.lib.activity.dataset import ActivityDataset
from howdah.lib.activity.feeding import training_batches
from howdah.lib.activity.model import ActivityModel
from howdah.lib.activity.plan import ActivityPlan
from howdah.lib.rounds.algorithm import Algorithm
from howdah.mappers.train_table import TableTrainer
from howdah.reducers.train import robust_averaging


class TrainActivityJob(RoundsJob):
    """Settings: `data`, packed windows; `plan`, as in settings.json; `model`, the first one."""

    def algorithm(self) -> Algorithm:
        plan, features = (
            ActivityPlan(**self.settings["plan"]),
            ActivityModel.load(self.place("model")).features,
        )
        batches = training_batches(ActivityDataset.open(self.place("data")), features, plan)
        trainer = TableTrainer(plan, batches, plan.smoothing)
        return robust_averaging(plan, range(plan.rounds), plan.net.size, trainer)


if __name__ == "__main__":
    TrainActivityJob.run()
