"""`howdah train`: images in, a trained net out."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Any, Literal, overload

from howdah.drivers.dry_run import DryRun, estimate_training
from howdah.drivers.evaluate import evaluate
from howdah.drivers.rounds import RoundsDriver
from howdah.drivers.submission import kill_application, resolve_runner
from howdah.drivers.training_setup import TrainingSetup, training_request
from howdah.jobs.runners.credentials import within_ticket
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.errors import StoreUnavailableError
from howdah.lib.execution import Execution
from howdah.lib.images.preparation import ImageOptions
from howdah.lib.nets.model import Model
from howdah.lib.nets.weights import Layout
from howdah.lib.options import refuse_unknown
from howdah.lib.progress import log, report_progress
from howdah.lib.rounds.checkpoints import Checkpoints
from howdah.lib.rounds.lease import Lease, leased
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.rounds.run import Run
from howdah.lib.storage import Location, Place
from howdah.lib.training.options import TrainOptions
from howdah.lib.training.plan import Plan
from howdah.reducers.train import initial_state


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
    dropped: list[dict[str, Any]]  # worker, reason, and the number of rounds
    seconds: float


@overload
def train(data: Place, run: Place, *, dry_run: Literal[False] = False, **options: Any) -> Trained: ...
@overload
def train(data: Place, run: Place, *, dry_run: Literal[True], **options: Any) -> DryRun: ...
def train(data: Place, run: Place, *, dry_run: bool = False, **options: Any) -> Trained | DryRun:
    """Train a net on a packed data set or a raw source, or resume the run that is in `run`.

    The options are those of `TrainOptions`, `ImageOptions`, `RoundOptions` and `Execution`.
    With `dry_run`, only say what the run would take.
    """
    started = time.monotonic()
    source, folder = Location.parse(data), Run(Location.parse(run))
    training, images = TrainOptions.take_from(options), ImageOptions.take_from(options)
    rounds, execution = RoundOptions.take_from(options), Execution.take_from(options)
    refuse_unknown(options)
    execution = resolve_runner(execution, source, folder.folder)
    setup = TrainingSetup(source, folder, training, images, execution)
    setup.check()
    if dry_run:
        return estimate_training(setup, rounds)
    with _holding(folder) as lease:
        if folder.result.exists():
            setup.identify_source()
            log.info("The run %s had finished already.", folder.folder)
        else:
            dataset, plan = setup.settle(lease.folder)
            if not folder.model.exists():
                _run_rounds(folder, dataset, plan, execution, rounds, lease)
            folder.result.write_json(_measure(folder, dataset, plan, execution))
        result = Trained(str(folder.model), **folder.result.read_json(), seconds=time.monotonic() - started)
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


def _run_rounds(
    run: Run, dataset: Dataset, plan: Plan, execution: Execution, options: RoundOptions, lease: Lease
) -> None:
    architecture = plan.architecture(dataset)
    log.info(
        f"Training {plan.net} for {plan.epochs:g} epochs: {plan.workers} × {plan.batch} images a step, "
        f"{plan.steps_per_round} steps a round, in {plan.precision}."
    )
    request = training_request(dataset, plan)
    initial = initial_state(Layout(architecture).initial(plan.seed), plan.outer_momentum)

    def show(done: int, loss: str) -> None:
        report_progress("Training", done, plan.rounds, "rounds", loss and f"loss {loss}")

    checkpoints = Checkpoints(run.checkpoints, plan.workers, initial)
    final = RoundsDriver(request, execution, options, checkpoints, lease, show).run()
    position = final.position()
    run.write_metrics(position.history)
    weights = final.shared(position)[0]
    Model.trained_on(dataset, architecture, weights).save(run.model)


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
    return {
        "digest": Model.load(run.model).digest,
        **scores,
        "split": split,
        "records": dataset.rows("train"),
        "skipped": dataset.skipped,
        "rounds": plan.rounds,
        "flops": plan.samples * plan.architecture(dataset).training_flops,
        "dropped": [
            {"worker": w, "reason": why, "rounds": count} for (w, why), count in sorted(drops.items())
        ],
    }
