"""What every command that keeps a run does: pack the data, make or recall a plan, train, and measure."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from howdah.drivers.submission import kill_application, resolve_runner, runner_for_work
from howdah.jobs.runners.credentials import within_ticket
from howdah.lib.datasets.manifest import is_dataset
from howdah.lib.errors import HowdahError, StoreUnavailableError
from howdah.lib.execution import Execution
from howdah.lib.options import Options
from howdah.lib.progress import log
from howdah.lib.rounds.lease import Lease, leased
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.rounds.run import Run
from howdah.lib.storage import Location

if TYPE_CHECKING:
    from howdah.drivers.dry_run import Workload

Data = TypeVar("Data", bound=Any)
Planned = TypeVar("Planned")
Settings = dict[str, Any]

# Their defaults depend on the machine, so a run keeps them unless others are named.
KEPT_ON_RESUME = ("workers", "threads", "precision", "device")
BLAS_KERNEL = "OPENBLAS_CORETYPE"
KIND_NAMES = {"images": "images", "table": "a table", "activity": "an accelerometer log"}


@dataclass(frozen=True)
class RunSetup(ABC, Generic[Data, Planned]):
    """A subclass is one command on one kind of data. Its plan is a dataclass of JSON values."""

    kind: ClassVar[str]
    version: ClassVar[int] = 2  # the lowest format that can hold the run
    shaping_execution: ClassVar[tuple[str, ...]] = ()  # the fields, besides the seed, that shape the result

    source: Location
    run: Run
    execution: Execution
    rounds: RoundOptions
    packing: Options

    @property
    @abstractmethod
    def command(self) -> str: ...

    @abstractmethod
    def open_dataset(self, location: Location) -> Data: ...

    @abstractmethod
    def fingerprint(self) -> str:
        """Of a raw source."""

    @abstractmethod
    def pack_into(self, draft: Location) -> None: ...

    @abstractmethod
    def shaping_options(self) -> list[Options]:
        """Those that shape the result, apart from `packing` and `execution`."""

    @abstractmethod
    def new_plan(self, dataset: Data) -> Planned: ...

    @abstractmethod
    def recall_plan(self, stored: Settings) -> Planned: ...

    @abstractmethod
    def make_model(self, dataset: Data, plan: Planned, lease: Lease) -> None:
        """Write the run's metrics, and then its model."""

    @abstractmethod
    def measure(self, dataset: Data, plan: Planned) -> Settings:
        """What result.json holds."""

    def workload(self) -> "Workload":
        """For --dry-run."""
        raise NotImplementedError

    def check(self) -> None:
        """Refuse what is wrong before anything is written."""
        resolve_runner(self.execution, self.source, self.run.folder)
        self.source.require()
        self.run.folder.require_outside(self.source)
        if is_dataset(self.source):
            self.packing.refuse_for_packed(self.source)
        self._stored_settings()

    def complete(self) -> Settings:
        """Begin or resume the run, and return its result. Each step is skipped if its file is there."""
        with _holding(self.run) as lease:
            if self.run.result.exists():
                self._identify_source()
                log.info("The run %s had finished already.", self.run.folder)
            else:
                dataset, plan = self._settle(lease.folder)
                if not self.run.model.exists():
                    self.make_model(dataset, plan, lease)
                self.run.result.write_json(self.measure(dataset, plan))
            return self.run.result.read_json()

    def plan_for(self, dataset: Data) -> Planned:
        stored = self._stored_settings()
        return self.recall_plan(stored["plan"]) if stored else self.new_plan(dataset)

    def execution_for(self, seconds: float, workers: int | None = None) -> Execution:
        """For rounds whose work would take about this long on one core.

        A lone worker has nothing to share, so on this machine a task would only add its start-up.
        """
        is_alone = workers == 1 and self.source.is_local and self.run.folder.is_local
        execution = runner_for_work(self.execution, 0 if is_alone else seconds, self.source, self.run.folder)
        if execution.runner == "hadoop" and (kernel := os.environ.get(BLAS_KERNEL)):
            # Each kernel rounds in its own way, and YARN's tasks do not inherit the driver's choice.
            passed = [f"mapreduce.{phase}.env.{BLAS_KERNEL}={kernel}" for phase in ("map", "reduce")]
            return replace(execution, properties=(*passed, *execution.properties))
        return execution

    def held_out_scores(self, dataset: Data, unscored: Settings, model: Location | None = None) -> Settings:
        """The fields of `evaluate` that `unscored` names, on the test or else the validation split."""
        from howdah.drivers.evaluate import evaluate

        split = next((name for name in ("test", "validation") if name in dataset.splits), None)
        scores = {}
        if split:
            execution = within_ticket(self.execution, self.run.folder)
            scores = asdict(
                evaluate(model or self.run.model, dataset.location, split=split, **asdict(execution))
            )
        return {
            **{name: scores.get(name, default) for name, default in unscored.items()},
            "split": split,
            "records": dataset.rows("train"),
            "skipped": dataset.skipped,
        }

    @property
    def needs_packing(self) -> bool:
        return not is_dataset(self.source)

    def begin(self, origin: Settings, asked: Settings, plan: Settings) -> None:
        settings = {"command": self.command, "kind": self.kind, **origin, "asked": asked, "plan": plan}
        self.run.begin(settings, self.version)

    def _settle(self, scratch: Location) -> tuple[Data, Planned]:
        identity = self._identify_source()
        dataset = self._pack(scratch) if self.needs_packing else self.open_dataset(self.source)
        self._require_known(dataset.digest)
        plan: Any = self.plan_for(dataset)
        if not self.run.settings():
            origin = {"source": str(self.source), "source_digest": identity, "data_digest": dataset.digest}
            self.begin(origin, self._asked(), asdict(plan))
        if dataset.location.parent == scratch:
            dataset.location.rename(self.run.data)
            dataset = self.open_dataset(self.run.data)
        return dataset, plan

    def _pack(self, scratch: Location) -> Data:
        if self.run.data.exists():
            return self.open_dataset(self.run.data)
        draft = scratch / self.run.data.name
        self.pack_into(draft)
        return self.open_dataset(draft)

    def _identify_source(self) -> str:
        """The source's digest. Other data than the run began on is refused."""
        identity = self.open_dataset(self.source).digest if is_dataset(self.source) else self.fingerprint()
        self._require_known(identity)
        return identity

    def _require_known(self, digest: str) -> None:
        stored = self._stored_settings()
        if stored and digest not in (stored["source_digest"], stored["data_digest"]):
            raise HowdahError(
                f"The run {self.run.folder} began on other data than {self.source} now holds; "
                "name a new folder for the run."
            )

    def _asked(self) -> Settings:
        options = [*self.shaping_options(), self.packing]
        asked = {name: value for each in options for name, value in asdict(each).items()}
        asked |= {name: getattr(self.execution, name) for name in self.shaping_execution}
        asked["seed"] = self.execution.seed or 0
        return json.loads(json.dumps(asked))  # as it will be read back

    def _stored_settings(self) -> Settings | None:
        stored = self.run.settings()
        if stored:
            self._require_same_work(stored.get("command", "train"), stored.get("kind", "images"))
            recalled: Any = self.recall_plan(stored["plan"])  # with the fields that its format lacks
            before, plan, now = stored["asked"], asdict(recalled), self._asked()
            # Naming the value that a default came to is no change.
            same = [name for name in now if name in plan and now[name] in (plan[name], before.get(name))]
            same += [name for name in KEPT_ON_RESUME if now.get(name) is None]
            same += asdict(self.packing) if is_dataset(self.source) else []  # its digest covers them
            self.run.refuse_changes(
                {
                    name: plan.get(name, value) if now.get(name) is not None else value
                    for name, value in before.items()
                },
                {name: value for name, value in now.items() if name not in same},
            )
        return stored

    def _require_same_work(self, command: str, kind: str) -> None:
        if command != self.command:
            raise HowdahError(
                f"The run {self.run.folder} was begun by `howdah {command}`: "
                "repeat that command to resume it, or name a new folder."
            )
        if kind != self.kind:
            raise HowdahError(
                f"The run {self.run.folder} began on {KIND_NAMES.get(kind, kind)}, and {self.source} is "
                f"{KIND_NAMES[self.kind]}; name a new folder for the run."
            )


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
