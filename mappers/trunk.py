"""Run the frozen trunk over pieces of a data set."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import torch

from howdah.lib.arrays import Floats
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.datasets.shards import load_shard
from howdah.lib.errors import HowdahError
from howdah.lib.images.scaling import standardise
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.model import Model
from howdah.lib.nets.network import FrozenNetwork
from howdah.lib.nets.weights import Layout
from howdah.lib.scoring.batching import batch_size
from howdah.lib.transfer.blocks import cut_for, embedding_layer, tail_after
from howdah.lib.transfer.cache import FeatureCache, Piece

LARGEST_HALF = float(np.finfo(np.float16).max)


class Trunk:
    """One pass gives both the input of the first thawed block and the pooled embedding."""

    def __init__(self, model: Model, thaw: int, dataset: Dataset, cache: FeatureCache) -> None:
        net, cut = model.architecture, cut_for(model.architecture, thaw)
        self._model, self._thaw, self._dataset, self._cache = model, thaw, dataset, cache
        self._to_maps = _runner(model, net.up_to(cut))
        self._to_embeddings = _runner(model, tail_after(net.up_to(embedding_layer(net)), cut))
        self._load = lru_cache(1)(partial(load_shard, dataset))

    def store(self, piece: Piece, advance: Callable[[int], None]) -> None:
        model, shard = self._model, self._load(self._dataset.splits[piece.split][piece.shard])
        rows, batch = np.arange(piece.start, piece.stop), batch_size(model.architecture, least=4)
        maps, embeddings = [], []
        for some in np.split(rows, range(batch, len(rows), batch)):
            found = self._to_maps(standardise(shard.pixels(some), model.mean, model.deviation))
            embeddings.append(self._to_embeddings(found))
            if self._thaw and piece.split == "train":
                maps.append(found.clip(-LARGEST_HALF, LARGEST_HALF).astype(np.float16))
            advance(len(some))
        if not np.isfinite(joined := np.concatenate(embeddings)).all():
            raise HowdahError("The net to start from gives values that are not finite; start from another.")
        self._cache.write(piece, shard.labels[rows], joined, np.concatenate(maps) if maps else None)


def _runner(model: Model, part: Architecture) -> Callable[[Floats], Floats]:
    if not part.layers:
        return lambda x: x
    views = Layout(model.architecture).views(model.weights)
    network = FrozenNetwork(part, {spec.name: torch.from_numpy(views[spec.name]) for spec in part.tensors})
    return lambda x: network(torch.from_numpy(x), training=False).contiguous().numpy()
