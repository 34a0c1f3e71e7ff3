"""One worker's share of a round: local steps on LAW-weighted losses."""

from typing import Any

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
from howdah.lib.training.device import claim_device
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
        self.device = claim_device(plan.device, plan.precision)
        with self.device:
            self.optimizer = OPTIMIZERS[plan.optimizer](self.layout, plan.precision)
            # PyTorch aligns its own memory, and some of its sums round differently when memory is not.
            self.weights, self.state = torch.zeros(self.layout.size), torch.zeros(self.optimizer.state_size)
        tensors = _views(self.layout, self.weights)
        self.learnt = [
            tensors[spec.name].requires_grad_() for spec in self.layout.specs if not spec.is_statistic
        ]
        self.network = Network(stage.architecture, tensors, plan.precision, tuned=plan.device == "cpu")
        self.network.random = self.random = torch.Generator(self.device)

    def __call__(self, assignment: Assignment) -> Contribution:
        torch.set_num_threads(self.plan.threads)
        start = assignment.shared[0]
        self.load(start, assignment.private)
        outcomes = []
        for step in self.plan.steps_of(self.rounds[assignment.round]):
            assignment.tick()
            self.random.manual_seed(_dropout_seed(self.plan.seed, assignment.worker, step))
            outcomes.append(self.step(*self.batches.get(assignment.worker, step), step))
        losses, correct, kept = map(np.concatenate, zip(*outcomes, strict=True))
        update = self.weights.numpy(force=True) - start
        summary = summarise(
            losses, correct.mean(), 1 - kept.mean(), update, self.layout.learnt, self.plan.seed
        )
        return Contribution(summary, update, self.state.to("cpu", copy=True).numpy())

    def load(self, weights: Floats, state: Floats | None = None) -> None:
        """Without a state, the optimiser starts afresh."""
        for target, values in ((self.weights, weights), (self.state, state)):
            if values is None or not len(values):
                target.zero_()
            elif target.is_cpu:
                target.numpy()[:] = values
            else:
                target.copy_(torch.tensor(values))

    def step(
        self, images: Floats | Tensor, targets: np.ndarray, step: int
    ) -> tuple[Floats, np.ndarray, np.ndarray]:
        """Descend LSG = Σ LAW_i ∇J_i / B. Returns each sample's loss, correctness and LAW.

        `targets` are class numbers (B,), or each class's share (B, classes).
        """
        labels = targets if targets.ndim == 1 else targets.argmax(axis=1)
        images, wanted = (torch.as_tensor(each, device=self.device) for each in (images, targets))
        scores = self.network(images, training=self.USES_BATCH_STATISTICS)
        losses = cross_entropy(scores, wanted, reduction="none", label_smoothing=LABEL_SMOOTHING)
        each_loss, is_right = losses.numpy(force=True), scores.numpy(force=True).argmax(1) == labels
        kept = kept_samples(self.plan, each_loss, labels)
        counted = losses.where(torch.as_tensor(kept, device=self.device), 0)
        gradients = torch.autograd.grad(counted.sum() / len(losses), self.learnt)
        rate = rate_at(step, self.plan.steps, self.plan.rate)
        self.optimizer.step(self.weights, [_as_laid_out(each) for each in gradients], self.state, rate)
        return each_loss, is_right, kept


def _dropout_seed(seed: int, worker: int, step: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(worker, step)).generate_state(1)[0])


def _views(layout: Layout, flat: Tensor) -> dict[str, Tensor]:
    """`Layout.views`, on any device. Autograd must not know that they share memory: norms write to theirs."""
    counters: Any = np.empty(layout.size, np.uint8)  # its strides count values
    shaped = layout.views(counters)
    return {
        spec.name: flat.new_empty(0).set_(
            flat.untyped_storage(), span.start, spec.shape, shaped[spec.name].strides
        )
        for spec, span in layout.spans()
    }


def _as_laid_out(gradient: Tensor) -> Tensor:
    return (gradient.permute(2, 3, 1, 0) if gradient.ndim == 4 else gradient).reshape(-1)
