"""One worker's share of a round on a table: Adam steps on LAW-weighted losses."""

import numpy as np
from threadpoolctl import ThreadpoolController

from howdah.lib.arrays import Floats
from howdah.lib.dense.adam import adam_step
from howdah.lib.dense.batches import Batches
from howdah.lib.dense.gradient import Backpropagation
from howdah.lib.dense.losses import losses_and_slopes
from howdah.lib.rounds.algorithm import Assignment, Contribution
from howdah.lib.training.law import kept_samples
from howdah.lib.training.schedule import rate_at
from howdah.lib.training.summary import summarise
from howdah.lib.training.table_plan import TablePlan

STEPS_PER_TICK = 16
NEGLIGIBLE = 1e-30


class TableTrainer:
    """Runs any number of workers, in turn. A worker carries Adam's moments, and their age in steps."""

    def __init__(self, plan: TablePlan, batches: Batches, smoothing: float = 0.0) -> None:
        self.plan, self.batches, self.smoothing = plan, batches, smoothing
        self.weights = np.zeros(plan.net.size, np.float32)
        self.passes = Backpropagation(plan.net, self.weights)
        self.libraries = ThreadpoolController()

    def __call__(self, assignment: Assignment) -> Contribution:
        size = len(self.weights)
        self.weights[:] = assignment.shared[0]
        state = assignment.private.copy() if len(assignment.private) else np.zeros(2 * size + 1, np.float32)
        moments, age = state[:-1].reshape(2, size), int(state[-1])
        steps, outcomes = self.plan.steps_of(assignment.round), []
        # These products are too small to share, and how threads would divide them changes their rounding.
        with self.libraries.limit(limits=1), np.errstate(all="ignore"):
            for step, batch in zip(steps, self.batches(assignment.worker, steps), strict=True):
                if (step - steps.start) % STEPS_PER_TICK == 0:
                    assignment.tick()
                gradient, *outcome = self.gradient(*batch)
                age += 1
                adam_step(self.weights, gradient, moments, age, self.rate(step), self.plan.decay)
                outcomes.append(outcome)
            update = self.weights - assignment.shared[0]
        state[-1] = age
        # A dead unit's moments would otherwise stick among the subnormal numbers, which are slow.
        state[np.abs(state) < NEGLIGIBLE] = 0
        losses, correct, kept = map(np.concatenate, zip(*outcomes, strict=True))
        finite = losses[np.isfinite(losses)]
        summary = summarise(
            finite if len(finite) else losses, correct.mean(), 1 - kept.mean(), update, size, self.plan.seed
        )
        return Contribution(summary, update, state)

    def rate(self, step: int) -> float:
        return rate_at(step, self.plan.steps, self.plan.rate)

    def gradient(self, inputs: Floats, targets: Floats) -> tuple[Floats, Floats, np.ndarray, np.ndarray]:
        """LSG = Σ LAW_i ∇J_i / B, and each row's loss, correctness and LAW."""
        outputs = self.passes.forward(inputs)
        losses, slopes = losses_and_slopes(outputs, targets, self.smoothing)
        labels = targets.astype(np.int64) if self.plan.outputs > 1 else None
        kept = kept_samples(self.plan, losses, labels)
        if not kept.all():
            slopes[~kept] = 0
            if not (finite := np.isfinite(losses)).all():  # 0 × NaN is NaN, so their values must go too
                self.passes.forward(np.where(finite[:, None], inputs, 0))
        slopes /= len(losses)
        correct = np.zeros_like(kept) if labels is None else outputs.argmax(axis=1) == labels
        return self.passes.backward(slopes), losses, correct, kept
