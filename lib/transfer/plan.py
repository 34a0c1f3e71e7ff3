"""The plan of a run that fine-tunes, with the defaults filled in."""

from dataclasses import dataclass
from math import ceil, sqrt

from howdah.lib.datasets.manifest import Dataset
from howdah.lib.nets.architecture import Architecture
from howdah.lib.training.options import TrainOptions
from howdah.lib.training.plan import Plan, Stage, default_steps_per_round
from howdah.lib.training.schedule import default_tolerance
from howdah.lib.transfer.balance import top_up_factors
from howdah.lib.transfer.blocks import block_inputs, cut_for, tail_after
from howdah.lib.transfer.options import TuningOptions

EPOCHS = 4
JOINED_BATCH, LEAST_BATCH = 32, 16
RATE = 0.005  # of a tensor's typical weight, at `JOINED_BATCH`


@dataclass(frozen=True, kw_only=True)
class TuningPlan(Plan):
    thaw: int
    rare: str
    start_digest: str

    def tail(self, net: Architecture) -> Stage:
        return Stage(tail_after(net, cut_for(net, self.thaw)), range(self.rounds))


def make_tuning_plan(
    options: TrainOptions, tuning: TuningOptions, dataset: Dataset, net: Architecture, start_digest: str,
    workers: int, threads: int, seed: int,
) -> TuningPlan:  # fmt: skip
    """`options.precision` must be set, as for `make_plan`."""
    rows, thaw = topped_up_rows(dataset, tuning.rare), min(tuning.thaw, len(block_inputs(net)))
    batch = options.batch or max(min(max(JOINED_BATCH // workers, LEAST_BATCH), rows // workers), 2)
    epochs = (options.epochs or EPOCHS) if thaw else 0
    steps, tail = ceil(epochs * rows / (batch * workers)), tail_after(net, cut_for(net, thaw))
    return TuningPlan(
        epochs=epochs,
        batch=batch,
        rate=round(RATE * sqrt(batch * workers / JOINED_BATCH), 5) if options.rate is None else options.rate,
        steps_per_round=options.steps_per_round or default_steps_per_round(tail, batch, steps),
        outer_momentum=options.outer_momentum or 0.0,
        law=options.law,
        tolerance=options.tolerance or default_tolerance(len(dataset.classes)),
        workers=workers,
        seed=seed,
        steps=steps,
        net="pretrained",
        optimizer="adam",
        augment="none",
        precision=str(options.precision),
        threads=threads,
        device=options.device or "cpu",
        thaw=thaw,
        rare=tuning.rare,
        start_digest=start_digest,
    )


def topped_up_rows(dataset: Dataset, rare: str) -> int:
    """Within one for each class and shard."""
    counts = dataset.class_counts["train"]
    factors = top_up_factors(counts) if rare == "top-up" else None
    return (
        round(sum(n * factor for n, factor in zip(counts, factors, strict=True))) if factors else sum(counts)
    )
