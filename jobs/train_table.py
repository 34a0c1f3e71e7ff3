"""Train a dense net on a table: LAW-weighted Adam steps in the mapper, a robust update in the reducer."""

from howdah.jobs.rounds import RoundsJob
from howdah.lib.dense.batches import TableBatches
from howdah.lib.rounds.algorithm import Algorithm
from howdah.lib.tables.dataset import TableDataset
from howdah.lib.training.table_plan import TablePlan
from howdah.mappers.train_table import TableTrainer
from howdah.reducers.train import robust_averaging


class TrainTableJob(RoundsJob):
    """Settings: `data`, the path of a packed table, and `plan`, as in a run's settings.json."""

    def algorithm(self) -> Algorithm:
        plan = TablePlan(**self.settings["plan"])
        batches = TableBatches(TableDataset.open(self.place("data")), plan.seed, plan.workers, plan.batch)
        trainer = TableTrainer(plan, batches.each)
        return robust_averaging(plan, range(plan.rounds), plan.net.size, trainer, plan.outputs > 1)


if __name__ == "__main__":
    TrainTableJob.run()
