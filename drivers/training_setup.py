"""From what the user asked for to a data set and a plan: made for a new run, recalled for an old one."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from howdah.drivers.pack_images import pack
from howdah.drivers.submission import JobRequest, cores_for_tasks, runs_on_this_machine
from howdah.jobs.train import TrainJob
from howdah.lib.cpu import fastest_precision
from howdah.lib.datasets.manifest import Dataset, is_dataset
from howdah.lib.errors import HowdahError
from howdah.lib.execution import Execution
from howdah.lib.images.preparation import ImageOptions
from howdah.lib.images.sources import source_fingerprint
from howdah.lib.options import flag_name
from howdah.lib.pruning.options import PruneOptions
from howdah.lib.rounds.run import Run
from howdah.lib.screening.options import ScreenOptions
from howdah.lib.storage import Location
from howdah.lib.training.memory import task_memory_mb
from howdah.lib.training.options import TrainOptions
from howdah.lib.training.plan import PRUNING_FIELDS, Plan, Stage, make_plan

DEFAULT_WORKERS = 4  # more cost accuracy, so further cores become threads
ROWS_PER_WORKER = 200
# Their defaults depend on the machine, so a run keeps them unless others are named.
KEPT_ON_RESUME = ("workers", "threads", "precision")


@dataclass(frozen=True)
class TrainingSetup:
    source: Location
    run: Run
    training: TrainOptions
    pruning: PruneOptions
    images: ImageOptions
    execution: Execution
    screening: ScreenOptions | None = None  # for `pdcnn`, whose data is screened into the run

    @property
    def command(self) -> str:
        return "pdcnn" if self.screening else "train"

    def check(self) -> None:
        """Refuse what is wrong before anything is written."""
        self.source.require()
        if self.run.folder.is_within(self.source):
            raise HowdahError(
                f"The run {self.run.folder} would lie inside its data; name a folder outside it."
            )
        given = [name for name, value in asdict(self.images).items() if value is not None]
        if given and is_dataset(self.source):
            raise HowdahError(
                f"{self.source} is packed already, so {flag_name(given[0])} cannot apply; "
                "leave it out, or train on the original images."
            )
        self._stored_settings()

    def identify_source(self) -> str:
        """The source's digest. Other data than the run began on is refused."""
        identity = (
            Dataset.open(self.source).digest
            if is_dataset(self.source)
            else source_fingerprint(self.source, self.images)
        )
        self._require_known(identity)
        return identity

    def settle(self, scratch: Location) -> tuple[Dataset, Plan]:
        identity, stored = self.identify_source(), self._stored_settings()
        is_ready = is_dataset(self.source) and not self.screening
        dataset = Dataset.open(self.source) if is_ready else self._pack(scratch)
        self._require_known(dataset.digest)
        plan = Plan(**stored["plan"]) if stored else self.new_plan(dataset)
        if not stored:
            self._begin(plan, identity, dataset)
        if dataset.location.parent == scratch:
            dataset.location.rename(self.run.data)
            dataset = replace(dataset, location=self.run.data)
        return dataset, plan

    def _begin(self, plan: Plan, identity: str, dataset: Dataset) -> None:
        """Pruning needs format 2. A run without it stays in format 1, which has no such fields."""
        version, absent = (2, ()) if plan.prune_by else (1, PRUNING_FIELDS)
        asked, planned = (
            {name: value for name, value in each.items() if name not in absent}
            for each in (self._asked(), asdict(plan))
        )
        origin = {"source": str(self.source), "source_digest": identity, "data_digest": dataset.digest}
        command = {"command": self.command} if version > 1 else {}
        self.run.begin({**command, **origin, "asked": asked, "plan": planned}, version)

    def _require_known(self, digest: str) -> None:
        stored = self._stored_settings()
        if stored and digest not in (stored["source_digest"], stored["data_digest"]):
            raise HowdahError(
                f"The run {self.run.folder} began on other data than {self.source} now holds; "
                "name a new folder for the run."
            )

    def _asked(self) -> dict[str, Any]:
        widths = {"workers": self.execution.workers, "threads": self.execution.threads}
        options = asdict(self.training) | asdict(self.pruning) | asdict(self.images)
        options |= asdict(self.screening) if self.screening else {}
        return options | widths | {"seed": self.execution.seed or 0}

    def _stored_settings(self) -> dict[str, Any] | None:
        stored = self.run.settings()
        if stored:
            if (command := stored.get("command", "train")) != self.command:
                raise HowdahError(
                    f"The run {self.run.folder} was begun by `howdah {command}`: "
                    "repeat that command to resume it, or name a new folder."
                )
            before, plan, now = stored["asked"], stored["plan"], self._asked()
            # Naming the value that a default came to is no change.
            same = [name for name in now if name in plan and now[name] == plan[name]]
            same += [name for name in KEPT_ON_RESUME if now[name] is None]
            same += asdict(self.images) if is_dataset(self.source) else []  # its digest covers them
            self.run.refuse_changes(
                {
                    name: plan.get(name, value) if now.get(name) is not None else value
                    for name, value in before.items()
                },
                {name: value for name, value in now.items() if name not in same},
            )
        return stored

    def _pack(self, scratch: Location) -> Dataset:
        if self.run.data.exists():
            return Dataset.open(self.run.data)
        draft = scratch / self.run.data.name
        if self.screening:
            from howdah.drivers.screen import screen_into  # plain training does without its imports

            screen_into(self.source, draft, self.screening, self.images, self.execution, self.run.data)
        else:
            pack(self.source, draft, self.images, self.execution, home=self.run.data)
        return Dataset.open(draft)

    def new_plan(self, dataset: Dataset) -> Plan:
        runner, threads = self.execution.runner, self.execution.threads
        cores = cores_for_tasks(self.execution)
        room = 1 if runner == "inline" else cores // (threads or 1) if cores else DEFAULT_WORKERS
        workers = self.execution.workers or max(
            min(room, DEFAULT_WORKERS, dataset.rows("train") // ROWS_PER_WORKER), 1
        )
        threads = threads or (max(cores // workers, 1) if cores else 1)
        training = replace(self.training, precision=self.training.precision or self._precision())
        return make_plan(training, dataset, workers, threads, self.execution.seed or 0, self.pruning)

    def _precision(self) -> str:
        """A cluster's nodes may be older than this machine, and bfloat16 is slow without the hardware."""
        return fastest_precision() if runs_on_this_machine(self.execution) else "float32"


def training_request(dataset: Dataset, plan: Plan, stage: Stage) -> JobRequest:
    return JobRequest(
        TrainJob,
        {"data": str(dataset.location), "plan": asdict(plan), "stage": stage.to_json()},
        inputs=[],
        threads=plan.threads,
        memory_mb=task_memory_mb(stage.architecture, plan, len(dataset.splits["train"])),
    )
