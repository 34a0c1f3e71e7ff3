"""A plan is every setting that shapes the result, with the defaults filled in."""

from dataclasses import asdict, dataclass, replace
from math import ceil, prod, sqrt
from typing import Any, NamedTuple, Self

from howdah.lib.arrays import Floats
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.datasets.shards import load_shard
from howdah.lib.errors import HowdahError
from howdah.lib.nets.architecture import Architecture, Shape
from howdah.lib.nets.catalogue import build_architecture
from howdah.lib.nets.soundness import check_architecture
from howdah.lib.nets.weights import Layout
from howdah.lib.pruning.options import PruneOptions
from howdah.lib.pruning.widths import choose_widths, narrowed
from howdah.lib.training.augmentation import faces_one_way
from howdah.lib.training.options import TrainOptions
from howdah.lib.training.radius import suits_muon
from howdah.lib.training.schedule import LEAST_ROUNDS, Schedule, default_outer_momentum, default_tolerance

EPOCHS, MOST_EPOCHS = 7, 60
LEAST_STEPS = 500  # a small set gets more epochs, to come near this many steps
JOINED_BATCH = 256
LEAST_BATCH = 64  # below this, the optimiser's share of the time grows large
MOST_BATCH_VALUES = 2_500_000  # pixels times channels: bounds memory for large images
FLOPS_PER_WEIGHT = 270_000  # of a worker in a round: keeps the exchange to a small part of the time
PRUNE_AFTER = 0.1  # of the rounds: early, so that most steps are cheap and the rate is high enough to heal
PRUNING_FIELDS = ("prune", "prune_by", "alpha", "prune_after")
NO_PRUNING = PruneOptions()


class Stage(NamedTuple):
    """A run is one stage or, if it prunes, two with the cut between them."""

    architecture: Architecture
    rounds: range  # of the run's

    def to_json(self) -> dict[str, Any]:
        return {"architecture": self.architecture.to_json(), "rounds": [self.rounds.start, self.rounds.stop]}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(Architecture.from_json(stored["architecture"]), range(*stored["rounds"]))


@dataclass(frozen=True, kw_only=True)
class Plan(Schedule):
    net: str
    optimizer: str
    augment: str
    precision: str
    threads: int
    device: str = "cpu"
    prune: float | None = None
    prune_by: str | None = None  # None if the run does not prune
    alpha: float | None = None
    prune_after: int | None = None  # rounds
    traced: dict[str, Any] | None = None  # the architecture of a user's own net; `net` is then only a label

    def architecture(self, dataset: Dataset) -> Architecture:
        return self.architecture_for(dataset.preparation.shape, len(dataset.classes))

    def architecture_for(self, input_shape: Shape, classes: int) -> Architecture:
        if not self.traced:
            return build_architecture(self.net, input_shape, classes)
        check_architecture(net := Architecture.from_json(self.traced))
        return net

    def first_stage(self, dataset: Dataset) -> Stage:
        return Stage(self.architecture(dataset), range(self.prune_after or self.rounds))

    def last_stage(self, architecture: Architecture) -> Stage:
        return Stage(architecture, range(self.prune_after or 0, self.rounds))

    def stages(self, dataset: Dataset, final: Architecture) -> list[Stage]:
        return [self.first_stage(dataset)] * bool(self.prune_by) + [self.last_stage(final)]

    def foreseen_architecture(self, dataset: Dataset) -> Architecture:
        """The final one. What alpha removes is not known beforehand, so that is taken to be nothing."""
        whole = self.architecture(dataset)
        return narrowed(whole, choose_widths(whole, self.prune)) if self.prune else whole

    def steps_in(self, stage: Stage) -> int:
        return self.steps_of(stage.rounds[-1]).stop - self.steps_of(stage.rounds[0]).start

    def flops(self, stages: list[Stage]) -> int:
        each_image = sum(self.steps_in(stage) * stage.architecture.training_flops for stage in stages)
        return self.workers * self.batch * each_image


def make_plan(
    options: TrainOptions,
    dataset: Dataset,
    workers: int,
    threads: int,
    seed: int,
    pruning: PruneOptions = NO_PRUNING,
    own: tuple[Architecture, Floats] | None = None,
) -> Plan:
    """`options.precision` must be set, since only the caller knows which CPU the tasks will have.

    `own` is a user's net, with its first weights.
    """
    rows, classes = dataset.rows("train"), len(dataset.classes)
    architecture = own[0] if own else build_architecture(options.net, dataset.preparation.shape, classes)
    optimizer = _own_optimizer(options.optimizer, *own) if own else str(options.optimizer)
    batch = options.batch or _batch(rows, prod(dataset.preparation.shape), workers)
    joined = batch * workers
    epochs = options.epochs or _epochs(rows, joined, pruning.prune or 0)
    steps = ceil(epochs * rows / joined)
    steps_per_round = options.steps_per_round or default_steps_per_round(architecture, batch, steps)
    momentum = options.outer_momentum
    if momentum is None:
        momentum = _outer_momentum(optimizer, workers, steps_per_round)
    defaults = {
        "epochs": epochs,
        "batch": batch,
        "rate": round(_rate(optimizer, joined, steps, workers) * (1 - momentum), 4),
        "steps_per_round": steps_per_round,
        "outer_momentum": momentum,
        "tolerance": default_tolerance(classes),
        "device": "cpu",
        "optimizer": optimizer,
        "augment": options.augment or _augmentation(dataset),
    }
    chosen: dict[str, Any] = {
        name: defaults[name] if value is None else value for name, value in asdict(options).items()
    }
    traced = architecture.to_json() if own else None
    plan = Plan(**chosen, workers=workers, threads=threads, seed=seed, steps=steps, traced=traced)
    return _with_pruning(plan, pruning, dataset) if pruning.prune_by else plan


def _own_optimizer(asked: str | None, net: Architecture, weights: Floats) -> str:
    layout = Layout(net)
    has_more_than_kernels = layout.learnt > layout.kernels
    if asked == "muon" and not has_more_than_kernels:
        raise HowdahError("Muon needs a net with a bias or a norm; add one, or give --optimizer sgd.")
    return asked or ("muon" if has_more_than_kernels and suits_muon(net, weights) else "sgd")


def _with_pruning(plan: Plan, options: PruneOptions, dataset: Dataset) -> Plan:
    if plan.rounds < 2:
        raise HowdahError("Pruning needs a round before it and one after; give more --epochs.")
    plan = replace(plan, **asdict(options), prune_after=ceil(PRUNE_AFTER * plan.rounds))
    plan.foreseen_architecture(dataset)  # refuses a fraction that is out of reach, before any training
    return plan


def _epochs(rows: int, joined_batch: int, pruned_fraction: float) -> int:
    """A run that prunes spends most of the FLOPs that it saves on more epochs, to win its accuracy back."""
    usual = min(max(EPOCHS, round(LEAST_STEPS * joined_batch / rows)), MOST_EPOCHS)
    return int(usual * (1 + pruned_fraction))


def _batch(rows: int, image_values: int, workers: int) -> int:
    wanted = max(min(JOINED_BATCH, rows // 32) // workers, min(LEAST_BATCH, max(rows // 100, 32)))
    return max(min(wanted, MOST_BATCH_VALUES // image_values, rows // workers), 2)


def default_steps_per_round(architecture: Architecture, batch: int, steps: int) -> int:
    worthwhile = round(FLOPS_PER_WEIGHT * Layout(architecture).size / (batch * architecture.training_flops))
    return max(min(worthwhile, steps // LEAST_ROUNDS), 1)


def _outer_momentum(optimizer: str, workers: int, steps_per_round: int) -> float:
    """Makes up the √workers of `_rate`, so that each worker can take the steps of a lone one."""
    if optimizer == "sgd" and steps_per_round == 1:
        return 0.0  # the published method
    return default_outer_momentum(workers)


def _rate(optimizer: str, joined_batch: int, steps: int, workers: int) -> float:
    if optimizer == "sgd":
        return 0.05 * sqrt(joined_batch / JOINED_BATCH)
    # Muon's steps have one length and are mostly noise, so their mean is √workers shorter, and
    # a run's total turn goes with the root of its steps.
    return min(2.2 / sqrt(steps), 0.15) * sqrt(workers)


def _augmentation(dataset: Dataset) -> str:
    return "shift" if faces_one_way(load_shard(dataset, dataset.splits["train"][0])) else "mirror"
