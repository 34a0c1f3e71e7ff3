"""`howdah train`: images in, a trained net out."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Any, Literal, overload

from howdah.drivers.dry_run import DryRun, estimate_training
from howdah.drivers.evaluate import evaluate
from howdah.drivers.submission import kill_application, resolve_runner
from howdah.drivers.training_setup import TrainingSetup
from howdah.drivers.training_stages import TrainingStages
from howdah.jobs.runners.credentials import within_ticket
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.errors import StoreUnavailableError
from howdah.lib.execution import Execution
from howdah.lib.images.preparation import ImageOptions
from howdah.lib.nets.catalogue import build_architecture
from howdah.lib.nets.model import Model
from howdah.lib.options import refuse_unknown
from howdah.lib.progress import log
from howdah.lib.pruning.options import PruneOptions
from howdah.lib.rounds.lease import Lease, leased
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.rounds.run import Run
from howdah.lib.screening.options import ScreenOptions
from howdah.lib.storage import Location, Place
from howdah.lib.training.options import TrainOptions
from howdah.lib.training.plan import Plan


@dataclass(frozen=True)
class Trained:
    model: str
    digest: str
    accuracy: float | None  # on `split`; None if the data has no held-out images
    macro_f1: float | None
    recall: dict[str, float | None]
    split: str | None
    records: int  # training images
    skipped: int
    rounds: int
    flops: int  # of training, counted as direct convolution
    forward_flops: int | None  # of the model, for one image; None once the model has left the run
    unpruned_forward_flops: int | None
    dropped: list[dict[str, Any]]  # worker, reason, and the number of rounds
    seconds: float


@overload
def train(data: Place, run: Place, *, dry_run: Literal[False] = False, **options: Any) -> Trained: ...
@overload
def train(data: Place, run: Place, *, dry_run: Literal[True], **options: Any) -> DryRun: ...
def train(data: Place, run: Place, *, dry_run: bool = False, **options: Any) -> Trained | DryRun:
    """Train a net on a packed data set or a raw source, or resume the run that is in `run`.

    The options are those of `TrainOptions`, `PruneOptions`, `ImageOptions`, `RoundOptions` and `Execution`.
    With `dry_run`, only say what the run would take.
    """
    started = time.monotonic()
    setup, rounds = parse_training(data, run, options)
    return estimate_training(setup, rounds) if dry_run else complete_training(setup, rounds, started)


def parse_training(
    data: Place, run: Place, options: dict[str, Any], screening: ScreenOptions | None = None
) -> tuple[TrainingSetup, RoundOptions]:
    source, folder = Location.parse(data), Run(Location.parse(run))
    training, images = TrainOptions.take_from(options), ImageOptions.take_from(options)
    rounds, execution = RoundOptions.take_from(options), Execution.take_from(options)
    pruning = PruneOptions.take_from(options)
    refuse_unknown(options)
    execution = resolve_runner(execution, source, folder.folder)
    setup = TrainingSetup(source, folder, training, pruning, images, execution, screening)
    setup.check()
    return setup, rounds


def complete_training(setup: TrainingSetup, rounds: RoundOptions, started: float) -> Trained:
    folder, execution = setup.run, setup.execution
    with _holding(folder) as lease:
        if folder.result.exists():
            setup.identify_source()
            log.info("The run %s had finished already.", folder.folder)
        else:
            dataset, plan = setup.settle(lease.folder)
            if not folder.model.exists():
                TrainingStages(folder, dataset, plan, execution, rounds, lease).make_model()
            folder.result.write_json(_measure(folder, dataset, plan, execution))
        stored = folder.result.read_json() | _forward_flops(folder, setup.training.net)
        result = Trained(str(folder.model), **stored, seconds=time.monotonic() - started)
    for drop in result.dropped:
        log.warning(
            "Worker {worker} was dropped from {rounds} of {} rounds: {reason}.".format(result.rounds, **drop)
        )
    return result


@contextmanager
def _holding(run: Run) -> Iterator[Lease]:
    is_new = not run.folder.exists()
    try:
        with leased(run.work, kill_application) as lease:
            run.sweep()
            yield lease
    finally:
        with suppress(OSError, StoreUnavailableError):
            if is_new and not any(run.folder.list()):
                run.folder.delete()


def _forward_flops(run: Run, net: str) -> dict[str, int | None]:
    if not run.model.exists():
        return {"forward_flops": None, "unpruned_forward_flops": None}
    model = Model.load(run.model)
    whole = build_architecture(net, model.architecture.input_shape, len(model.classes))
    return {"forward_flops": model.architecture.forward_flops, "unpruned_forward_flops": whole.forward_flops}


def _measure(run: Run, dataset: Dataset, plan: Plan, execution: Execution) -> dict[str, Any]:
    split = next((name for name in ("test", "validation") if name in dataset.splits), None)
    scores: dict[str, Any] = {"accuracy": None, "macro_f1": None, "recall": {}}
    if split:
        execution = within_ticket(execution, run.folder)
        scored = evaluate(run.model, dataset.location, split=split, **asdict(execution))
        scores = {name: getattr(scored, name) for name in scores}
    drops = Counter(
        (drop["worker"], drop["reason"]) for record in run.metrics() for drop in record["dropped"]
    )
    model = Model.load(run.model)
    return {
        "digest": model.digest,
        **scores,
        "split": split,
        "records": dataset.rows("train"),
        "skipped": dataset.skipped,
        "rounds": plan.rounds,
        "flops": plan.flops(plan.stages(dataset, model.architecture)),
        "dropped": [
            {"worker": w, "reason": why, "rounds": count} for (w, why), count in sorted(drops.items())
        ],
    }
