"""Train a net: LAW-weighted local steps in the mapper, a robust update in the reducer."""

from functools import cache
from typing import TYPE_CHECKING

from howdah.jobs.rounds import RoundsJob
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.nets.weights import Layout
from howdah.lib.rounds.algorithm import Algorithm
from howdah.lib.training.plan import Plan, Stage
from howdah.reducers.train import robust_averaging

if TYPE_CHECKING:
    from howdah.mappers.train import Trainer


class TrainJob(RoundsJob):
    """Settings: `data`, the path of a packed data set, and `plan`, as in a run's settings.json.

    A `stage` gives the net and the rounds, where they are not the plan's first.
    """

    PRELOAD = ("howdah.mappers.train",)
    PLAN: type[Plan] = Plan

    def algorithm(self) -> Algorithm:
        plan, dataset = self.PLAN(**self.settings["plan"]), Dataset.open(self.place("data"))
        named = self.settings.get("stage")
        stage = Stage.from_json(named) if named else plan.first_stage(dataset)
        learnt, trainer = Layout(stage.architecture).learnt, cache(lambda: self.trainer(dataset, plan, stage))
        return robust_averaging(plan, stage.rounds, learnt, lambda assignment: trainer()(assignment))

    def trainer(self, dataset: Dataset, plan: Plan, stage: Stage) -> "Trainer":
        from howdah.mappers.train import Trainer  # reducers do without PyTorch

        return Trainer(dataset, plan, stage)


if __name__ == "__main__":
    TrainJob.run()
