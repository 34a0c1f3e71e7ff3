"""Pre-train one layer: denoising steps in the mapper, parameter averaging in the reducer."""

from howdah.jobs.rounds import RoundsJob
from howdah.lib.activity.dataset import ActivityDataset
from howdah.lib.activity.feeding import denoising_batches
from howdah.lib.activity.model import ActivityModel
from howdah.lib.activity.plan import PretrainPlan
from howdah.lib.rounds.algorithm import Algorithm
from howdah.mappers.pretrain import DenoisingTrainer
from howdah.reducers.pretrain import until_converged
from howdah.reducers.train import robust_averaging


class PretrainJob(RoundsJob):
    """Settings: `data`, `plan` and `model`, as for training, and `layer`, counted from 0."""

    def algorithm(self) -> Algorithm:
        plan, layer = PretrainPlan(**self.settings["plan"]), self.settings["layer"]
        stack, own = ActivityModel.load(self.place("model"), needs_classes=False), plan.of_layer(layer)
        batches = denoising_batches(ActivityDataset.open(self.place("data")), stack, plan, layer)
        trainer = DenoisingTrainer(own, batches)
        averaging = robust_averaging(own, range(own.rounds), own.net.size, trainer, classify=False)
        return until_converged(averaging, plan.least_gain)


if __name__ == "__main__":
    PretrainJob.run()
