"""`howdah train`: images, a table or accelerometer logs in, a trained net out."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal, overload

from howdah.drivers.dry_run import DryRun, estimate_training
from howdah.drivers.run_setup import RunSetup
from howdah.drivers.train_kind import training_for
from howdah.drivers.training_rounds import warn_of_dropped
from howdah.lib.rounds.run import Run
from howdah.lib.storage import Location, Place


@dataclass(frozen=True)
class Trained:
    model: str
    digest: str
    kind: str  # "images", "table" or "activity"
    accuracy: float | None  # on `split`; None for a regression, or if nothing is held out
    macro_f1: float | None
    recall: dict[str, float | None]
    rmse: float | None  # of a regression, in the target's units
    split: str | None
    records: int  # training images, rows or windows
    skipped: int
    rounds: int
    flops: int  # of training, counted as direct convolution
    forward_flops: int | None  # of the model, for one record; None once the model has left the run
    unpruned_forward_flops: int | None
    dropped: list[dict[str, Any]]  # worker, reason, and the number of rounds
    seconds: float
    # Of a fine-tuned net for images: by true class, then predicted class; zeros are left out.
    confusion: dict[str, dict[str, int]] | None = field(default=None, kw_only=True)


@overload
def train(data: Place, run: Place, *, dry_run: Literal[False] = False, **options: Any) -> Trained: ...
@overload
def train(data: Place, run: Place, *, dry_run: Literal[True], **options: Any) -> DryRun: ...
def train(data: Place, run: Place, *, dry_run: bool = False, **options: Any) -> Trained | DryRun:
    """Train a net on a packed data set or a raw source, or resume the run that is in `run`.

    The options are those of `StepOptions`, `RoundOptions` and `Execution`; for images, of `TrainOptions`,
    `PruneOptions`, `ImageOptions`, `StartOptions` and `TuningOptions`; for a table, of `NetOptions` and
    `TableOptions`; and for a log, of `ActivityNetOptions`, `StartOptions` and `ActivityOptions`.
    With `dry_run`, only say what the run would take.
    """
    started = time.monotonic()
    setup = training_for(Location.parse(data), Run(Location.parse(run)), options)
    setup.check()
    return estimate_training(setup, setup.workload()) if dry_run else complete_training(setup, started)


def complete_training(setup: RunSetup[Any, Any], started: float) -> Trained:
    result = Trained(
        str(setup.run.model), kind=setup.kind, **setup.complete(), seconds=time.monotonic() - started
    )
    warn_of_dropped(result.dropped, result.rounds)
    return result
