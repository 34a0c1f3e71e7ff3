"""Training on accelerometer logs, from nothing or from a pre-trained stack."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from howdah.drivers.ancestry import check_start
from howdah.drivers.dense_rounds import dense_request, rough_seconds, step_seconds
from howdah.drivers.dry_run import Stretch, Workload
from howdah.drivers.run_activity import ActivitySetup
from howdah.drivers.run_setup import Settings
from howdah.drivers.submission import JobRequest
from howdah.drivers.training_rounds import TrainingRounds, dropped_workers
from howdah.jobs.train_activity import TrainActivityJob
from howdah.lib.activity.dataset import ActivityDataset
from howdah.lib.activity.feeding import fit_features
from howdah.lib.activity.model import ActivityModel
from howdah.lib.activity.plan import ActivityPlan, make_activity_plan
from howdah.lib.activity.training_options import ActivityNetOptions, ActivityOptions
from howdah.lib.datasets.manifest import is_dataset
from howdah.lib.errors import HowdahError
from howdah.lib.execution import Execution
from howdah.lib.options import Options, refuse_unknown
from howdah.lib.progress import log
from howdah.lib.rounds.lease import Lease
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.rounds.run import Run
from howdah.lib.storage import Location
from howdah.lib.training.options import StartOptions, StepOptions


@dataclass(frozen=True)
class ActivityTraining(ActivitySetup[ActivityPlan]):
    training: StepOptions
    starting: StartOptions

    @classmethod
    def parse(cls, source: Location, run: Run, options: dict[str, Any]) -> Self:
        _default_to_start(source, run, options)
        shared = Execution.take_from(options), RoundOptions.take_from(options)
        windows = ActivityOptions.take_from(options), ActivityNetOptions.take_from(options)
        own = StepOptions.take_from(options), StartOptions.take_from(options)
        refuse_unknown(options)
        return cls(source, run, *shared, *windows, *own)

    @property
    def command(self) -> str:
        return "train"

    def check(self) -> None:
        super().check()
        check_start(self, self.starting.from_, lambda: self._start.digest if self._start else None)

    def pack_into(self, draft: Location) -> None:
        from howdah.drivers.by_person import NoWindowsError

        try:
            super().pack_into(draft)
        except NoWindowsError as error:
            if self.packing.given() or self.starting.from_:
                raise
            raise HowdahError(
                f"{error} If it is a table and no accelerometer log, name the column to learn with --target."
            ) from None

    def shaping_options(self) -> list[Options]:
        return [self.training, self.net, self.starting]

    def new_plan(self, dataset: ActivityDataset) -> ActivityPlan:
        start, execution = self._start, self.execution
        if start and start.preparation != dataset.preparation:
            raise HowdahError(
                f"{self.starting.from_} takes windows of {start.preparation.seconds:g} s at "
                f"{start.preparation.rate:g} Hz, and {self.source} gives others; "
                "pack it with the same --window-seconds and --window-rate."
            )
        return make_activity_plan(
            self.training, self.net, start, dataset, execution.workers, execution.seed or 0
        )

    def recall_plan(self, stored: Settings) -> ActivityPlan:
        return ActivityPlan(**stored)

    def make_model(self, dataset: ActivityDataset, plan: ActivityPlan, lease: Lease) -> None:
        log.info(
            f"Training a {plan.net_name} net on {plan.features} features for {plan.epochs:g} epochs: "
            f"{plan.workers} × {plan.batch} windows a step, {plan.steps_per_round} steps a round."
        )
        if not self.run.start.exists():
            self._first_model(dataset, plan).save(self.run.start)
        first = ActivityModel.load(self.run.start)
        rounds = TrainingRounds(plan, self._execution(plan), self.rounds, lease)
        weights = rounds.run(self.run, self._request(dataset, plan), first.weights)
        replace(first, weights=weights).save(self.run.model)

    def measure(self, dataset: ActivityDataset, plan: ActivityPlan) -> Settings:
        model = ActivityModel.load(self.run.model)
        return {
            "digest": model.digest,
            **self.held_out_scores(dataset, {"accuracy": None, "macro_f1": None, "recall": {}, "rmse": None}),
            "rounds": plan.rounds,
            "flops": plan.flops,
            "forward_flops": model.forward_flops,
            "unpruned_forward_flops": model.forward_flops,
            "dropped": dropped_workers(self.run),
        }

    def workload(self) -> Workload:
        if self.needs_packing:
            raise HowdahError(
                "How many windows a log gives is known only once it is cut: "
                "run `howdah pack activity` first, and give --dry-run the packed data."
            )
        dataset = ActivityDataset.open(self.source)
        plan = self.plan_for(dataset)
        stretch = Stretch(plan.rounds, plan.steps * step_seconds(plan), plan.net.size)
        return Workload(plan, self._request(dataset, plan), self._execution(plan), 0, [stretch], plan.flops)

    @cached_property
    def _start(self) -> ActivityModel | None:
        named = self.starting.from_
        return None if named is None else ActivityModel.load(Location.parse(named), needs_classes=False)

    def _first_model(self, dataset: ActivityDataset, plan: ActivityPlan) -> ActivityModel:
        """The head is always new, since the activities may be."""
        weights, start = plan.net.initial(np.random.default_rng(plan.seed)), self._start
        if start is None:
            return ActivityModel(
                plan.net, weights, fit_features(plan.features, dataset, ["train"]), dataset.classes
            )
        weights[: start.stack.size] = start.weights[: start.stack.size]
        weights[start.stack.size :] = 0  # so that a random head does not tear up what was learnt
        return ActivityModel(plan.net, weights, start.features, dataset.classes)

    def _request(self, dataset: ActivityDataset, plan: ActivityPlan) -> JobRequest:
        places = {"data": str(dataset.location), "model": str(self.run.start)}
        return dense_request(TrainActivityJob, plan, dataset.splits["train"], places)

    def _execution(self, plan: ActivityPlan) -> Execution:
        return self.execution_for(rough_seconds(plan), plan.workers)


def _default_to_start(source: Location, run: Run, options: dict[str, Any]) -> None:
    """A raw log is cut into the windows that the model named by --from takes."""
    named = StartOptions.take_from(dict(options)).from_
    if named is None or is_dataset(source):
        return
    start = run.start if run.start.exists() else Location.parse(named)  # the run's copy outlives the other
    preparation = ActivityModel.load(start, needs_classes=False).preparation
    for name, value in (("window_seconds", preparation.seconds), ("window_rate", preparation.rate)):
        if options.get(name) is None:
            options[name] = value
