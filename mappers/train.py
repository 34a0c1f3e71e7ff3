"""One worker's share of a round: local steps on LAW-weighted losses."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from howdah.lib.arrays import Floats
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.nets.network import Network
from howdah.lib.nets.weights import Layout
from howdah.lib.rounds.algorithm import Assignment, Contribution
from howdah.lib.training.batches import Batches, BatchSource
from howdah.lib.training.law import kept_samples
from howdah.lib.training.optimizers import OPTIMIZERS
from howdah.lib.training.plan import Plan, Stage
from howdah.lib.training.schedule import LABEL_SMOOTHING, rate_at
from howdah.lib.training.summary import summarise


class Trainer:
    """Runs any number of workers, in turn, through one net. Nothing of one call reaches the next."""

    USES_BATCH_STATISTICS = True

    def __init__(self, dataset: Dataset, plan: Plan, stage: Stage) -> None:
        self.plan, self.rounds, self.layout = plan, stage.rounds, Layout(stage.architecture)
        self.batches: BatchSource = Batches(dataset, plan)
        self.optimizer = OPTIMIZERS[plan.optimizer](self.layout, plan.precision)
        # PyTorch aligns its own memory, and some of its sums round differently when memory is not.
        self.weights, self.state = torch.zeros(self.layout.size), torch.zeros(self.optimizer.state_size)
        tensors = {
            name: torch.from_numpy(view) for name, view in self.layout.views(self.weights.numpy()).items()
        }
        self.learnt = [
            tensors[spec.name].requires_grad_() for spec in self.layout.specs if not spec.is_statistic
        ]
        self.network = Network(stage.architecture, tensors, plan.precision)

    def __call__(self, assignment: Assignment) -> Contribution:
        torch.set_num_threads(self.plan.threads)
        start = assignment.shared[0]
        self.weights.numpy()[:] = start
        self.state.numpy()[:] = assignment.private if len(assignment.private) else 0
        outcomes = []
        for step in self.plan.steps_of(self.rounds[assignment.round]):
            assignment.tick()
            outcomes.append(self.step(*self.batches.get(assignment.worker, step), step))
        losses, correct, kept = map(np.concatenate, zip(*outcomes, strict=True))
        update = self.weights.numpy() - start
        summary = summarise(
            losses, correct.mean(), 1 - kept.mean(), update, self.layout.learnt, self.plan.seed
        )
        return Contribution(summary, update, self.state.numpy().copy())

    def step(self, images: Floats, targets: np.ndarray, step: int) -> tuple[Floats, np.ndarray, np.ndarray]:
        """Descend LSG = Σ LAW_i ∇J_i / B. Returns each sample's loss, correctness and LAW.

        `targets` are class numbers (B,), or each class's share (B, classes).
        """
        labels = targets if targets.ndim == 1 else targets.argmax(axis=1)
        scores = self.network(torch.from_numpy(images), training=self.USES_BATCH_STATISTICS)
        losses = cross_entropy(
            scores, torch.from_numpy(targets), reduction="none", label_smoothing=LABEL_SMOOTHING
        )
        kept = kept_samples(self.plan, losses.detach().numpy(), labels)
        gradients = torch.autograd.grad(losses[torch.from_numpy(kept)].sum() / len(losses), self.learnt)
        rate = rate_at(step, self.plan.steps, self.plan.rate)
        self.optimizer.step(self.weights, [_as_laid_out(each) for each in gradients], self.state, rate)
        return losses.detach().numpy(), scores.detach().numpy().argmax(1) == labels, kept


def _as_laid_out(gradient: Tensor) -> Tensor:
    return (gradient.permute(2, 3, 1, 0) if gradient.ndim == 4 else gradient).reshape(-1)
