"""What `evaluate`, `predict` and `convolve` share for every kind of model: the order, job and output."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from howdah.drivers.submission import (
    JobRequest,
    Pairs,
    cluster_scratch,
    cores_for_tasks,
    default_workers,
    kill_application,
    run_job,
)
from howdah.lib.accelerator.options import EngineOptions
from howdah.lib.activity.pack_options import ActivityChoice, TimelineOptions
from howdah.lib.errors import HowdahError
from howdah.lib.execution import Execution
from howdah.lib.logs.options import LogOptions
from howdah.lib.nets.model_file import MODEL_FILE, find_model, model_kind
from howdah.lib.options import refuse_unknown
from howdah.lib.progress import log
from howdah.lib.scoring.options import KeepOptions, ScoringOptions
from howdah.lib.scoring.verdicts import Verdicts
from howdah.lib.scratch import drafted, private_folder, scratch_folder
from howdah.lib.skipped import Skipped
from howdah.lib.storage import Location, Place
from howdah.lib.tables.options import ReadingOptions

if TYPE_CHECKING:
    from howdah.jobs.scoring import ScoringJob

LEAST_SECONDS_PER_TASK = {"inline": 0.5, "local": 0.5, "spark": 5.0, "hadoop": 20.0}

AnyModel = TypeVar("AnyModel")
AnyInputs = TypeVar("AnyInputs")


@dataclass(frozen=True)
class Order:
    """What the user asked for. Without a `destination`, the answers are compared with the truth."""

    model_file: Location
    data: Location
    destination: Location | None
    kind: str  # of the model
    execution: Execution
    chosen: ScoringOptions
    reading: ReadingOptions
    keeping: KeepOptions
    log: LogOptions
    timeline: TimelineOptions
    choice: ActivityChoice
    engine: EngineOptions

    @classmethod
    def parse(cls, model: Place, data: Place, destination: Place | None, options: dict[str, Any]) -> Self:
        target = None if destination is None else Location.parse(destination)
        if target:
            target.require_free()
        chosen = Execution.take_from(options), ScoringOptions.take_from(options)
        tables = ReadingOptions.take_from(options), KeepOptions.take_from(options if target else {})
        logs = (
            LogOptions.take_from(options),
            TimelineOptions.take_from(options if target else {}),
            ActivityChoice.take_from({} if target else options),
        )
        engine = EngineOptions.take_from(options if target else {})
        refuse_unknown(options)
        model_file = find_model(Location.parse(model))
        kind = model_kind(model_file)
        if kind != "activity" and (given := [flag for each in logs for flag in each.given()]):
            raise HowdahError(f"{given[0]} is for a model of activities, and this is not one; leave it out.")
        if kind != "images" and engine.given():
            raise HowdahError(f"The accelerator runs models of images, and {model} is not one.")
        given_options = (*chosen, *tables, *logs, engine)
        return cls(model_file, Location.parse(data), target, kind, *given_options)

    @property
    def places(self) -> list[Location]:
        """Those that tasks must reach. The driver carries a model to the cluster, and predictions back."""
        return [
            self.data,
            *([self.destination] if self.destination and not self.destination.is_local else []),
        ]

    @property
    def wants_csv(self) -> bool:
        return self.destination is not None and self.destination.name.lower().endswith(".csv")


@dataclass(frozen=True)
class Scoring(ABC, Generic[AnyModel, AnyInputs]):
    """A model and its inputs, ready for a job. `work` is a folder that tasks can reach."""

    UNIT: ClassVar[str]

    order: Order
    model: AnyModel
    inputs: AnyInputs
    execution: Execution
    work: Location

    @property
    @abstractmethod
    def EVALUATE(self) -> "type[ScoringJob]": ...

    @property
    @abstractmethod
    def PREDICT(self) -> "type[ScoringJob]": ...

    @abstractmethod
    def run(self, job: "type[ScoringJob]", phase: str) -> Pairs:
        """A pair for each part, in the order of the inputs."""

    def verdicts_without_job(self) -> Iterator[Verdicts] | None:
        """Those that `PREDICT` would record, if the work is too little for a job and no runner was named."""
        return None

    @property
    def parts_count_from_one(self) -> bool:
        """Whether each part numbers its rows as if it were the first."""
        return False

    def settings(self, data: Location) -> dict[str, Any]:
        return {
            "model": str(reachable_model(self.order, self.work)),
            "data": str(data),
            "work": str(self.work),
        }

    def submit(self, request: JobRequest, phase: str, total: int) -> Pairs:
        return run_job(request, self.execution, self.work, (phase, total, self.UNIT))

    def tasks_for(self, seconds: float) -> int:
        """One for each worker, unless a task would spend longer starting than working."""
        worthwhile = int(seconds / LEAST_SECONDS_PER_TASK[str(self.execution.runner)])
        return max(1, min(worthwhile, self.execution.workers or default_workers(self.execution)))


def reachable_model(order: Order, work: Location) -> Location:
    if order.model_file.origin == work.origin:
        return order.model_file
    order.model_file.copy_to(work / MODEL_FILE)
    return work / MODEL_FILE


def scoring(order: Order) -> AbstractContextManager[Scoring[Any, Any]]:
    """For images or a table. Neither pays for the other's imports."""
    if order.kind == "table":
        from howdah.drivers.scoring_tables import table_scoring

        return table_scoring(order)
    from howdah.drivers.scoring_images import image_scoring

    return image_scoring(order)


def publish(parts: Sequence[Location], folder: Location) -> None:
    """Take only the parts that the job named: a lost attempt at a task may have left another."""
    move = Location.rename if parts[0].origin == folder.origin else Location.copy_to
    digits = max(5, len(str(len(parts))))  # so that names sort as rows do
    with drafted(folder) as draft:
        draft.make_folder()
        for number, part in enumerate(parts):
            move(part, draft / f"part-{number:0{digits}}.parquet")


def warn_of_unreadable(skipped: Skipped) -> None:
    if skipped.total:
        log.warning("Could not read %s. The column `error` gives every reason.", skipped)


@contextmanager
def work_folder(execution: Execution, destination: Location | None) -> Iterator[Location]:
    """Never beside the data or the model, which may be someone else's."""
    if destination:
        destination.parent.make_folder()
    if not cores_for_tasks(execution) and (destination is None or destination.is_local):
        parent = cluster_scratch()
    else:
        parent = destination.parent if destination else Location.parse(tempfile.gettempdir())
    with scratch_folder(parent, kill_application) as lease:
        is_beside_destination = destination and parent == destination.parent
        yield lease.folder if is_beside_destination else private_folder(lease.folder / "private")
