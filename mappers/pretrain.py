"""One worker's share of a round of pre-training: Adam steps on an autoencoder's squared error."""

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.rounds.algorithm import Assignment, Contribution
from howdah.lib.training.summary import Summaries
from howdah.mappers.train_table import TableTrainer


class DenoisingTrainer(TableTrainer):
    """A worker also carries its last round's loss, and ends its summary with the share by which that fell."""

    def __call__(self, assignment: Assignment) -> Contribution:
        carried = assignment.private
        summary, update, state = super().__call__(assignment._replace(private=carried[:-1]))
        loss = Summaries.unpack(summary[None]).loss
        with np.errstate(all="ignore"):
            gain = 1 - loss / carried[-1] if len(carried) else np.ones_like(loss)
        return Contribution(np.concatenate([summary, gain]), update, np.concatenate([state, loss]))

    def gradient(self, inputs: Floats, targets: Floats) -> tuple[Floats, Floats, np.ndarray, np.ndarray]:
        """J = mean((decode(encode(inputs)) - targets)²). No row is correct, and all are kept."""
        errors = self.passes.forward(inputs) - targets
        losses, kept = np.square(errors).mean(axis=1), np.ones(len(errors), bool)
        return self.passes.backward(errors * (2 / errors.size)), losses, ~kept, kept

    def rate(self, step: int) -> float:
        """The last step is not known, so the rate falls without ever reaching zero."""
        return self.plan.rate / (1 + step / self.plan.steps_per_round)
