"""From a plan to a model: rounds, and for a run that prunes, a cut and more rounds.

Each step leaves a file, and is skipped if that is there, so a run resumes wherever it was stopped.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

from howdah.drivers.pruning import prune_model
from howdah.drivers.submission import JobRequest, tasks_for
from howdah.drivers.training_rounds import TrainingRounds
from howdah.jobs.train import TrainJob
from howdah.lib.arrays import Floats
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.execution import Execution
from howdah.lib.nets.model import Model
from howdah.lib.nets.weights import Layout
from howdah.lib.progress import log, report_progress
from howdah.lib.pruning.options import PruneJobOptions
from howdah.lib.rounds.lease import Lease
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.rounds.run import Run
from howdah.lib.training.memory import task_memory_mb
from howdah.lib.training.plan import Plan, Stage
from howdah.lib.training.radius import at_radius

DEVICE_NAMES = {"cpu": "the CPU", "cuda": "the GPU"}


@dataclass(frozen=True)
class TrainingStages:
    run: Run
    dataset: Dataset
    plan: Plan
    execution: Execution
    options: RoundOptions
    lease: Lease

    def make_model(self) -> None:
        plan, run = self.plan, self.run
        log.info(
            f"Training {plan.net} for {plan.epochs:g} epochs: {plan.workers} × {plan.batch} images a step, "
            f"{plan.steps_per_round} steps a round, in {plan.precision} on {DEVICE_NAMES[plan.device]}."
        )
        first = plan.first_stage(self.dataset)
        if not plan.prune_by:
            return self._train(run, first, self._first_weights(first), [])
        if not run.unpruned.model.exists():
            self._train(run.unpruned, first, self._first_weights(first), [])
        if not run.cut_model.exists():
            self._prune(first)
        start = Model.load(run.cut_model)
        return self._train(run, plan.last_stage(start.architecture), start.weights, run.unpruned.metrics())

    def _first_weights(self, stage: Stage) -> Floats:
        if not self.plan.traced:
            return Layout(stage.architecture).initial(self.plan.seed)
        start = Model.load(self.run.start)
        return (
            at_radius(start.architecture, start.weights) if self.plan.optimizer == "muon" else start.weights
        )

    def _train(self, home: Run, stage: Stage, weights: Floats, earlier: list[dict[str, Any]]) -> None:
        rounds = TrainingRounds(self.plan, self.execution, self.options, self.lease)
        trained = rounds.run(home, training_request(self.dataset, self.plan, stage), weights, earlier)
        Model.trained_on(self.dataset, stage.architecture, trained).save(home.model)

    def _prune(self, before: Stage) -> None:
        plan = self.plan
        report_progress("Training", len(before.rounds), plan.rounds, "rounds", "pruning")
        options = PruneJobOptions(prune=plan.prune, prune_by=plan.prune_by, alpha=plan.alpha, seed=plan.seed)
        reducers = tasks_for(plan.workers, self.execution, 1)
        model = prune_model(self.run.unpruned.model, options, self.execution, self.lease.folder, reducers)
        if model.architecture == before.architecture:
            log.warning("No layer has enough kernels below --alpha %g to narrow: raise it.", plan.alpha)
        if plan.optimizer == "muon":
            model = replace(model, weights=at_radius(model.architecture, model.weights))
        model.save(self.run.cut_model)


def training_request(dataset: Dataset, plan: Plan, stage: Stage) -> JobRequest:
    return JobRequest(
        TrainJob,
        {"data": str(dataset.location), "plan": asdict(plan), "stage": stage.to_json()},
        inputs=[],
        threads=plan.threads,
        memory_mb=task_memory_mb(stage.architecture, plan, len(dataset.splits["train"])),
        needs_gpu=plan.device == "cuda",
    )
