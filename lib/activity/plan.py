"""The plans of training and pre-training on windows. Their defaults depend on the data alone."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any, Self

from howdah.lib.activity.dataset import UNLABELLED_SPLIT, ActivityDataset
from howdah.lib.activity.features import feature_width
from howdah.lib.activity.model import ActivityModel
from howdah.lib.activity.training_options import ActivityNetOptions, PretrainOptions
from howdah.lib.dense.net import DenseNet
from howdah.lib.dense.options import require_size, spelt_widths
from howdah.lib.errors import HowdahError
from howdah.lib.training.options import StepOptions
from howdah.lib.training.table_plan import TablePlan, default_workers, make_table_plan

PRETRAINING_SPLITS = ("train", UNLABELLED_SPLIT)
HIDDEN = 256, 256
LEAST_BATCH = 64
LEAST_EPOCHS, EPOCHS = 10, 25
LEAST_STEPS, USUAL_STEPS = 300, 20_000
RATE, FINE_TUNING_RATE, DECAY = 0.01, 0.003, 0.3
SMOOTHING = 0.1
NOISE = 0.3  # in deviations of each feature


@dataclass(frozen=True, kw_only=True)
class ActivityPlan(TablePlan):
    features: str
    noise: float
    smoothing: float
    start_digest: str | None  # of the model that is fine-tuned


@dataclass(frozen=True, kw_only=True)
class PretrainPlan(TablePlan):
    """`steps` and `epochs` are the most that one layer may take."""

    features: str
    noise: float
    least_gain: float

    @property
    def stack(self) -> DenseNet:
        return replace(self.net, widths=self.net.widths[:-1])

    def of_layer(self, layer: int) -> Self:
        """The same, with the autoencoder of that layer, counted from 0, for its net."""
        inputs, width = self.net.widths[layer : layer + 2]
        return replace(self, inputs=inputs, hidden=str(width), outputs=inputs)


def make_activity_plan(
    options: StepOptions,
    chosen: ActivityNetOptions,
    start: ActivityModel | None,
    dataset: ActivityDataset,
    workers: int | None,
    seed: int,
) -> ActivityPlan:
    rows = dataset.rows("train")
    if len(dataset.classes) < 2 or not rows:
        raise HowdahError(
            "Training needs labelled windows of at least two activities; name their column with "
            "--activity-column, or use `howdah pretrain`, which needs no labels."
        )
    features, stack = _start_of(start, chosen) if start else _stack_of(chosen, dataset)
    net = require_size(replace(stack, widths=(*stack.widths, len(dataset.classes))))
    workers, batch = workers or default_workers(rows), options.batch or LEAST_BATCH
    epochs_a_step = batch * workers / rows
    usual = max(min(EPOCHS, USUAL_STEPS * epochs_a_step), LEAST_EPOCHS, LEAST_STEPS * epochs_a_step)
    rate = options.rate if options.rate is not None else FINE_TUNING_RATE if start else RATE
    filled = replace(options, batch=batch, epochs=options.epochs or ceil(usual), rate=rate)
    plan: dict[str, Any] = vars(make_table_plan(filled, net, rows, workers, seed)) | {"decay": DECAY}
    return ActivityPlan(
        **plan,
        features=features,
        noise=NOISE,
        smoothing=SMOOTHING,
        start_digest=start.digest if start else None,
    )


def make_pretrain_plan(
    options: PretrainOptions,
    chosen: ActivityNetOptions,
    dataset: ActivityDataset,
    workers: int | None,
    seed: int,
) -> PretrainPlan:
    rows, steps = sum(map(dataset.rows, PRETRAINING_SPLITS)), options.most_rounds * options.steps_per_round
    (features, stack), workers = _stack_of(chosen, dataset), workers or default_workers(rows)
    if len(stack.widths) < 2:
        raise HowdahError("--hidden must name at least one layer to pre-train.")
    inputs, *hidden = require_size(stack).widths
    return PretrainPlan(
        inputs=inputs,
        hidden=spelt_widths(hidden),
        outputs=inputs,
        activation=stack.activation,
        decay=0.0,
        epochs=steps * options.batch * workers / rows,
        batch=options.batch,
        steps=steps,
        rate=options.rate,
        steps_per_round=options.steps_per_round,
        outer_momentum=0.0,  # plain parameter averaging
        law="class",  # with no classes, it drops only sick workers
        tolerance=0.0,
        workers=workers,
        seed=seed,
        features=features,
        noise=options.noise,
        least_gain=options.least_gain,
    )


def _stack_of(chosen: ActivityNetOptions, dataset: ActivityDataset) -> tuple[str, DenseNet]:
    """The features, and the hidden layers on them."""
    features, hidden = chosen.features or "motion", HIDDEN if chosen.widths is None else chosen.widths
    return features, DenseNet((feature_width(features, dataset.preparation), *hidden), chosen.activation)


def _start_of(start: ActivityModel, chosen: ActivityNetOptions) -> tuple[str, DenseNet]:
    features, stack = start.features.name, start.stack
    own = ActivityNetOptions(
        features=features, hidden=spelt_widths(stack.widths[1:]), activation=stack.activation
    )
    for flag in chosen.given():
        if getattr(chosen, flag[2:]) != (value := getattr(own, flag[2:])):
            raise HowdahError(f"The model that --from names has {flag} {value}; leave {flag} out.")
    return features, stack
