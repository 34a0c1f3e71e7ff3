"""Training on images: their options, their packing, their plan and their scores."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from howdah.drivers.devices import choose_device, default_precision
from howdah.drivers.dry_run import Stretch, Workload
from howdah.drivers.own_net import OwnNet
from howdah.drivers.pack_images import pack
from howdah.drivers.run_setup import Planned, RunSetup, Settings
from howdah.drivers.submission import cores_for_tasks, resolve_runner
from howdah.drivers.training_rounds import dropped_workers
from howdah.drivers.training_stages import TrainingStages, training_request
from howdah.jobs.runners.threads import limited_threads
from howdah.lib.datasets.manifest import Dataset, is_dataset
from howdah.lib.errors import HowdahError
from howdah.lib.execution import Execution
from howdah.lib.gpu import local_gpus
from howdah.lib.images.forecast import forecast_dataset
from howdah.lib.images.preparation import ImageOptions
from howdah.lib.images.sources import source_fingerprint
from howdah.lib.nets.catalogue import NETS
from howdah.lib.nets.model import Model
from howdah.lib.nets.weights import Layout
from howdah.lib.options import Options, refuse_unknown
from howdah.lib.pruning.options import PruneOptions
from howdah.lib.rounds.lease import Lease
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.rounds.run import Run
from howdah.lib.screening.options import ScreenOptions
from howdah.lib.storage import Location
from howdah.lib.training.options import TrainOptions
from howdah.lib.training.plan import PRUNING_FIELDS, Plan, Stage, make_plan

DEFAULT_WORKERS = 4  # more cost accuracy, so further cores become threads
ROWS_PER_WORKER = 200
TIMED_STEPS = 3
NEWER_FIELDS = {2: PRUNING_FIELDS, 3: ("device", "traced")}  # by the format that first has them


@dataclass(frozen=True)
class ImageSetup(RunSetup[Dataset, Planned]):
    """What training from nothing and fine-tuning share."""

    kind = "images"
    shaping_execution = ("workers", "threads")

    packing: ImageOptions
    training: TrainOptions

    @staticmethod
    def shared_options(
        source: Location, run: Run, options: dict[str, Any]
    ) -> tuple[Execution, RoundOptions, ImageOptions, TrainOptions]:
        """Call it last: it refuses whatever else is left in `options`."""
        training, images = TrainOptions.take_from(options), ImageOptions.take_from(options)
        rounds, execution = RoundOptions.take_from(options), Execution.take_from(options)
        refuse_unknown(options)
        return resolve_runner(execution, source, run.folder), rounds, images, training

    def open_dataset(self, location: Location) -> Dataset:
        return Dataset.open(location)

    def fingerprint(self) -> str:
        return source_fingerprint(self.source, self.packing)

    def fitted_to_machine(self, dataset: Dataset) -> tuple[TrainOptions, int, int]:
        """The options with their device and precision, then the workers and the threads."""
        runner, threads = self.execution.runner, self.execution.threads
        cores, device = cores_for_tasks(self.execution), choose_device(self.training.device, self.execution)
        room = 1 if runner == "inline" else cores // (threads or 1) if cores else DEFAULT_WORKERS
        if device == "cuda":  # one GPU outruns any exchange among several
            room, threads = 1, threads or 1
        workers = self.execution.workers or max(
            min(room, DEFAULT_WORKERS, dataset.rows("train") // ROWS_PER_WORKER), 1
        )
        threads = threads or (max(cores // workers, 1) if cores else 1)
        precision = self.training.precision or default_precision(device, self.execution)
        return replace(self.training, device=device, precision=precision), workers, threads


@dataclass(frozen=True)
class ImageTraining(ImageSetup[Plan]):
    pruning: PruneOptions
    screening: ScreenOptions | None  # for `pdcnn`, whose data is screened into the run

    @classmethod
    def parse(
        cls, source: Location, run: Run, options: dict[str, Any], screening: ScreenOptions | None = None
    ) -> Self:
        pruning = PruneOptions.take_from(options)
        return cls(source, run, *cls.shared_options(source, run, options), pruning, screening)

    @property
    def command(self) -> str:
        return "pdcnn" if self.screening else "train"

    @property
    def needs_packing(self) -> bool:
        return bool(self.screening) or super().needs_packing

    @cached_property
    def _own(self) -> OwnNet | None:
        """From the options alone: what a run has stored never names code to import."""
        return None if self.training.net in NETS else OwnNet(self.training.net, self.execution.seed or 0)

    def check(self) -> None:
        super().check()
        if self._own:
            self._own.check(self.run)

    def pack_into(self, draft: Location) -> None:
        if self.screening:
            from howdah.drivers.screen import screen_into  # plain training does without its imports

            screen_into(self.source, draft, self.screening, self.packing, self.execution, self.run.data)
        else:
            pack(self.source, draft, self.packing, self.execution, home=self.run.data)

    def shaping_options(self) -> list[Options]:
        return [self.training, self.pruning, *filter(None, [self.screening])]

    def begin(self, origin: Settings, asked: Settings, plan: Settings) -> None:
        """In the lowest format that has the fields that the run uses."""
        version = 3 if plan["device"] != "cpu" or plan["traced"] else 2 if plan["prune_by"] else 1
        unknown = {name for since, names in NEWER_FIELDS.items() if since > version for name in names}
        asked, plan = ({name: each[name] for name in each if name not in unknown} for each in (asked, plan))
        named = {"command": self.command, "kind": self.kind} if version > 1 else {}
        self.run.begin({**named, **origin, "asked": asked, "plan": plan}, version)

    def recall_plan(self, stored: Settings) -> Plan:
        return Plan(**stored)

    def new_plan(self, dataset: Dataset) -> Plan:
        training, workers, threads = self.fitted_to_machine(dataset)
        own = self._own.made_for(dataset) if self._own else None
        return make_plan(training, dataset, workers, threads, self.execution.seed or 0, self.pruning, own)

    def make_model(self, dataset: Dataset, plan: Plan, lease: Lease) -> None:
        if self._own and not self.run.start.exists():
            Model.trained_on(dataset, *self._own.made_for(dataset)).save(self.run.start)
        TrainingStages(self.run, dataset, plan, self.execution, self.rounds, lease).make_model()

    def measure(self, dataset: Dataset, plan: Plan) -> Settings:
        model = Model.load(self.run.model)
        return {
            "digest": model.digest,
            **self.held_out_scores(dataset, {"accuracy": None, "macro_f1": None, "recall": {}}),
            "rounds": plan.rounds,
            "flops": plan.flops(plan.stages(dataset, model.architecture)),
            "dropped": dropped_workers(self.run),
        }

    def complete(self) -> Settings:
        """result.json lacks the FLOPs of one image, since format 1 has no place for them."""
        result = super().complete()
        left = whole = None
        if self.run.model.exists() and (stored := self.run.settings()):
            model = Model.load(self.run.model)
            unpruned = self.recall_plan(stored["plan"]).architecture_for(
                model.architecture.input_shape, len(model.classes)
            )
            left, whole = model.architecture.forward_flops, unpruned.forward_flops
        return result | {"rmse": None, "forward_flops": left, "unpruned_forward_flops": whole}

    def workload(self) -> Workload:
        if is_dataset(self.source):
            dataset, data_bytes = Dataset.open(self.source), 0
            plan = self.plan_for(dataset)
        else:
            dataset, data_bytes = forecast_dataset(self.source, self.packing)
            # Choosing it needs packed pixels, and costs the same either way.
            training = replace(self.training, augment=self.training.augment or "shift")
            stored = self.run.settings()
            plan = Plan(**stored["plan"]) if stored else replace(self, training=training).new_plan(dataset)
        stages = plan.stages(dataset, plan.foreseen_architecture(dataset))
        stretches = [
            Stretch(
                rounds=len(stage.rounds),
                seconds=plan.steps_in(stage) * step_seconds(dataset, plan, stage),
                weights=Layout(stage.architecture).size,
            )
            for stage in stages
        ]
        request = training_request(dataset, plan, stages[0])
        return Workload(plan, request, self.execution, data_bytes, stretches, plan.flops(stages))


def step_seconds(dataset: Dataset, plan: Plan, stage: Stage) -> float:
    """The quickest of a few real steps on noise. The first also compiles."""
    from howdah.mappers.train import Trainer

    if plan.device != "cpu" and not local_gpus().number:
        raise HowdahError("--dry-run times steps on this machine, which has no GPU; give it --device cpu.")
    trainer, random = Trainer(dataset, plan, stage), np.random.default_rng(0)
    trainer.load(trainer.layout.initial(plan.seed))
    images = random.standard_normal((plan.batch, *dataset.preparation.shape), np.float32)
    labels, seconds = random.integers(len(dataset.classes), size=plan.batch), []
    with limited_threads(plan.threads):
        for _ in range(TIMED_STEPS):
            started = time.perf_counter()
            trainer.step(images, labels, 0)
            seconds.append(time.perf_counter() - started)
    return min(seconds)
