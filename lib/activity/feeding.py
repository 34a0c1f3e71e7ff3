"""Packed windows as the rows that a dense net trains on."""

from collections.abc import Iterator, Sequence

import numpy as np

from howdah.lib.activity.dataset import ActivityDataset, load_inputs
from howdah.lib.activity.features import WindowFeatures
from howdah.lib.activity.model import ActivityModel
from howdah.lib.activity.plan import PRETRAINING_SPLITS, ActivityPlan, PretrainPlan
from howdah.lib.arrays import Floats
from howdah.lib.datasets.manifest import Shard
from howdah.lib.dense.batches import Batches, RowBatches
from howdah.lib.dense.net import DenseNet
from howdah.lib.training.dealing import NOISE

Batch = tuple[Floats, Floats]

DULLING = 0.12  # a filter of (0.12, 0.76, 0.12), about what interpolation by straight lines does
DULLING_RANGE = -0.5, 1.5  # how much of its effect a window gets


def pretraining_shards(dataset: ActivityDataset) -> list[Shard]:
    return [shard for split in PRETRAINING_SPLITS for shard in dataset.splits.get(split, ())]


def fit_features(name: str, dataset: ActivityDataset, splits: Sequence[str]) -> WindowFeatures:
    """From the first shard of each split, which is a random sample of it."""
    firsts = [shard for split in splits for shard in dataset.splits.get(split, ())[:1]]
    samples = np.concatenate([load_inputs(dataset, shard, "samples")[0] for shard in firsts])
    return WindowFeatures.fitted(name, dataset.preparation, samples)


def training_batches(dataset: ActivityDataset, features: WindowFeatures, plan: ActivityPlan) -> Batches:
    """Features and classes. Each window comes sharper or duller, as other sensors' filters would leave it.

    Noise is added, so that the net does not learn the people by heart.
    """

    def load(shard: Shard) -> Batch:
        plain, labels = _load(dataset, features, shard)
        dull = features.of(_dulled(load_inputs(dataset, shard, "samples")[0]))
        return np.hstack([plain, dull - plain]), labels

    rows = RowBatches(dataset.splits["train"], 2 * plan.inputs, load, plan.seed, plan.workers, plan.batch)

    def batches(worker: int, steps: range) -> Iterator[Batch]:
        for step, (both, labels) in zip(steps, rows.each(worker, steps), strict=True):
            random, (plain, to_dull) = rows.dealing.random(NOISE, worker, step), np.hsplit(both, 2)
            inputs = plain + to_dull * random.uniform(*DULLING_RANGE, (len(labels), 1)).astype(np.float32)
            yield inputs + plan.noise * random.standard_normal(inputs.shape, np.float32), labels

    return batches


def denoising_batches(
    dataset: ActivityDataset, stack: ActivityModel, plan: PretrainPlan, layer: int
) -> Batches:
    """What the frozen layers below give, with holes in it; and the same, whole."""
    below = DenseNet(stack.net.widths[: layer + 1], stack.net.activation)

    def load(shard: Shard) -> Batch:
        inputs, labels = _load(dataset, stack.features, shard)
        return below.activate(below.outputs(stack.weights, inputs)) if layer else inputs, labels

    rows = RowBatches(
        pretraining_shards(dataset), below.widths[-1], load, plan.seed, plan.workers, plan.batch
    )

    def batches(worker: int, steps: range) -> Iterator[Batch]:
        for step, (whole, _) in zip(steps, rows.each(worker, steps), strict=True):
            kept = rows.dealing.random(NOISE, worker, step).random(whole.shape, np.float32) >= plan.noise
            yield whole * kept / (1 - plan.noise), whole

    return batches


def _load(dataset: ActivityDataset, features: WindowFeatures, shard: Shard) -> Batch:
    is_packed = features.name == "spectrogram"
    values, labels = load_inputs(dataset, shard, "spectrogram" if is_packed else "samples")
    inputs = features.standardised(values.reshape(len(values), -1)) if is_packed else features.of(values)
    return inputs, labels.astype(np.float32)


def _dulled(samples: Floats) -> Floats:
    return samples + DULLING * np.diff(samples, 2, axis=1, prepend=samples[:, :1], append=samples[:, -1:])
