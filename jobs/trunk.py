"""Compute a frozen trunk's features, once."""

from typing import Any

from howdah.jobs.base import IMAGE_PLUGINS, HowdahJob
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.nets.model import Model
from howdah.lib.transfer.cache import FeatureCache, Piece


class TrunkJob(HowdahJob):
    """Settings: `model`, `data`, `thaw`, and `cache`, an existing folder.

    In: a `Piece`. There is no shuffle and no output: the features are files in the cache.
    """

    PRELOAD = ("howdah.mappers.trunk", *IMAGE_PLUGINS)

    def mapper_init(self) -> None:
        import torch  # the driver needs no PyTorch

        from howdah.mappers.trunk import Trunk

        torch.set_num_threads(self.settings.get("threads", 1))
        model, dataset = Model.load(self.place("model")), Dataset.open(self.place("data"))
        self.trunk = Trunk(model, self.settings["thaw"], dataset, FeatureCache(self.place("cache")))

    def mapper(self, _: None, piece: list[Any]) -> None:
        self.trunk.store(Piece(*piece), self.advance)


if __name__ == "__main__":
    TrunkJob.run()
