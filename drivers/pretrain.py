"""`howdah pretrain`: a stack of denoising autoencoders, a layer at a time, from windows without labels."""

import time
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from howdah.drivers.dense_rounds import dense_request, rough_seconds
from howdah.drivers.run_activity import ActivitySetup
from howdah.drivers.run_setup import Settings
from howdah.drivers.training_rounds import TrainingRounds, dropped_workers, warn_of_dropped
from howdah.jobs.pretrain import PretrainJob
from howdah.lib.activity.dataset import ActivityDataset
from howdah.lib.activity.feeding import fit_features, pretraining_shards
from howdah.lib.activity.model import ActivityModel
from howdah.lib.activity.plan import PRETRAINING_SPLITS, PretrainPlan, make_pretrain_plan
from howdah.lib.activity.training_options import ActivityNetOptions, ActivityOptions, PretrainOptions
from howdah.lib.execution import Execution
from howdah.lib.options import Options, refuse_unknown
from howdah.lib.progress import log
from howdah.lib.rounds.lease import Lease
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.rounds.run import Run
from howdah.lib.storage import Location, Place


@dataclass(frozen=True)
class Pretrained:
    model: str
    digest: str
    records: int  # windows, with labels or without
    skipped: int
    rounds: int
    layers: list[dict[str, Any]]  # width, rounds, loss, and whether it converged
    dropped: list[dict[str, Any]]
    seconds: float


def pretrain(data: Place, run: Place, **options: Any) -> Pretrained:
    """Pre-train on packed windows or a raw log, or resume the run that is in `run`.

    The options are those of `PretrainOptions`, `ActivityNetOptions`, `ActivityOptions`, `RoundOptions`
    and `Execution`.
    """
    started = time.monotonic()
    setup = Pretraining.parse(Location.parse(data), Run(Location.parse(run)), options)
    setup.check()
    result = Pretrained(str(setup.run.model), **setup.complete(), seconds=time.monotonic() - started)
    warn_of_dropped(result.dropped, result.rounds)
    return result


@dataclass(frozen=True)
class Pretraining(ActivitySetup[PretrainPlan]):
    training: PretrainOptions

    @classmethod
    def parse(cls, source: Location, run: Run, options: dict[str, Any]) -> Self:
        shared = Execution.take_from(options), RoundOptions.take_from(options)
        windows = ActivityOptions.take_from(options), ActivityNetOptions.take_from(options)
        training = PretrainOptions.take_from(options)
        refuse_unknown(options)
        return cls(source, run, *shared, *windows, training)

    @property
    def command(self) -> str:
        return "pretrain"

    def shaping_options(self) -> list[Options]:
        return [self.training, self.net]

    def new_plan(self, dataset: ActivityDataset) -> PretrainPlan:
        execution = self.execution
        return make_pretrain_plan(self.training, self.net, dataset, execution.workers, execution.seed or 0)

    def recall_plan(self, stored: Settings) -> PretrainPlan:
        return PretrainPlan(**stored)

    def make_model(self, dataset: ActivityDataset, plan: PretrainPlan, lease: Lease) -> None:
        log.info(
            f"Pre-training layers of {plan.hidden} on {plan.features} features: "
            f"{plan.workers} × {plan.batch} windows a step, {plan.steps_per_round} steps a round."
        )
        if not self.run.start.exists():
            features = fit_features(plan.features, dataset, PRETRAINING_SPLITS)
            ActivityModel(plan.stack, np.zeros(plan.stack.size, np.float32), features, ()).save(
                self.run.start
            )
        stages = self._stages(plan)
        for layer, stage in enumerate(stages):
            if not stage.model.exists():
                self._train_layer(dataset, plan, lease, layer).save(stage.model)
        self.run.write_metrics(stages[-1].metrics())
        ActivityModel.load(stages[-1].model, needs_classes=False).save(self.run.model)

    def measure(self, dataset: ActivityDataset, plan: PretrainPlan) -> Settings:
        lasts = [stage.metrics()[-1] for stage in self._stages(plan)]
        layers = [
            {
                "width": width,
                "rounds": last["round"] - before["round"],
                "loss": last["loss"],
                "converged": last["gain"] < plan.least_gain,
            }
            for width, before, last in zip(plan.stack.widths[1:], [{"round": 0}, *lasts], lasts, strict=False)
        ]
        return {
            "digest": ActivityModel.load(self.run.model, needs_classes=False).digest,
            "records": sum(map(dataset.rows, PRETRAINING_SPLITS)),
            "skipped": dataset.skipped,
            "rounds": lasts[-1]["round"],
            "layers": layers,
            "dropped": dropped_workers(self.run),
        }

    def _stages(self, plan: PretrainPlan) -> list[Run]:
        return [self.run.stage(f"layer{number}") for number in range(1, len(plan.stack.widths))]

    def _train_layer(
        self, dataset: ActivityDataset, plan: PretrainPlan, lease: Lease, layer: int
    ) -> ActivityModel:
        """The stack so far, with this layer's encoder in its place."""
        stages, own = self._stages(plan), plan.of_layer(layer)
        start, earlier = (
            (stages[layer - 1].model, stages[layer - 1].metrics()) if layer else (self.run.start, [])
        )
        settings = {"data": str(dataset.location), "model": str(start), "layer": layer, "plan": asdict(plan)}
        request = dense_request(PretrainJob, own, pretraining_shards(dataset), settings)
        execution = self.execution_for(rough_seconds(own), plan.workers)
        rounds = TrainingRounds(
            own, execution, self.rounds, lease, f"Layer {layer + 1}", counts_earlier=False
        )
        first = own.net.initial(np.random.default_rng([plan.seed, layer]))
        encoder, _ = own.net.layers(rounds.run(stages[layer], request, first, earlier))
        stack = ActivityModel.load(start, needs_classes=False)
        for place, learnt in zip(stack.net.layers(stack.weights)[layer], encoder, strict=True):
            place[...] = learnt
        return stack
