"""One worker's share of a round of fine-tuning."""

from howdah.lib.datasets.manifest import Dataset
from howdah.lib.training.plan import Plan, Stage
from howdah.lib.transfer.cache import CachedBatches, FeatureCache, pieces_of
from howdah.mappers.train import Trainer


class Tuner(Trainer):
    """Trains a net's tail on the trunk's cached maps."""

    # Batches are small, and the head was fitted to what the stored statistics give.
    USES_BATCH_STATISTICS = False

    def __init__(self, dataset: Dataset, plan: Plan, tail: Stage, cache: FeatureCache) -> None:
        super().__init__(dataset, plan, tail)
        self.batches = CachedBatches(cache, pieces_of(dataset, "train", tail.architecture.input_shape), plan)
