"""Runs a net up to a layer, for one group of that layer's channels."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from howdah.lib.arrays import Floats
from howdah.lib.errors import HowdahError
from howdah.lib.features.rewriting import MIXING, Tensors, divisible_layers, fold_norms
from howdah.lib.features.rows import Row
from howdah.lib.features.target import Target
from howdah.lib.images.decoding import Pixels
from howdah.lib.images.scaling import standardise
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.fusion import Group, outside_inputs
from howdah.lib.nets.model import Model
from howdah.lib.nets.network import FrozenNetwork
from howdah.lib.nets.weights import Layout
from howdah.lib.scoring.batching import in_groups
from howdah.lib.scoring.samples import Sample


class Extractor:
    def __init__(self, model: Model, target: Target, group: int) -> None:
        self._model, self._pool, self._batch = model, target.pool, target.batch
        net, tensors = fold_norms(target.net, Layout(model.architecture).views(model.weights))
        self._network = _ChannelNetwork(net, tensors, target.groups[group])

    def rows(self, samples: Iterable[Sample]) -> Iterator[Row]:
        """One for every sample, in order. Only a batch of maps is held, however many tiles there are."""
        for batch in in_groups(samples, self._batch):
            maps = self._maps(image for sample in batch for image in _images(sample))
            for path, label, pixels, error in batch:
                features = None if pixels is None else self._features(maps, pixels)
                yield Row(path, label, features, error)

    def _features(self, maps: Iterator[Floats], pixels: Pixels) -> Floats:
        if pixels.ndim == 3:
            return next(maps)
        tiles = np.stack(list(islice(maps, len(pixels))))
        return _pooled(tiles[None], self._pool)[0]

    def _maps(self, images: Iterable[Pixels]) -> Iterator[Floats]:
        for batch in in_groups(images, self._batch):
            x = torch.from_numpy(standardise(np.stack(batch), self._model.mean, self._model.deviation))
            with torch.no_grad():
                maps = _pooled(self._network(x, training=False).contiguous().numpy(), self._pool)
            if not np.isfinite(maps).all():
                raise HowdahError("The layer's output is not finite, so training diverged; train it again.")
            yield from maps


@np.errstate(invalid="ignore")  # what is not finite is refused afterwards
def _pooled(maps: Floats, pool: str | None) -> Floats:
    """Over all but the first axis and the last."""
    if not pool:
        return maps
    pixels = maps.reshape(len(maps), -1, maps.shape[-1])
    return pixels.max(1) if pool == "max" else pixels.mean(1, np.float64).astype(np.float32)


def _images(sample: Sample) -> Iterable[Pixels]:
    return () if sample.pixels is None else sample.pixels.reshape(-1, *sample.pixels.shape[-3:])


class _ChannelNetwork(FrozenNetwork):
    """Gives only some of its last layer's channels, and multiplies by no kernel that they do not need."""

    def __init__(self, net: Architecture, tensors: Tensors, channels: range) -> None:
        self._channels, self._divided = slice(channels.start, channels.stop), divisible_layers(net)
        kept = {
            spec.name: tensors[spec.name][self._channels if spec.layer.name in self._divided else ...]
            for spec in net.tensors
        }
        super().__init__(net, {name: torch.from_numpy(tensor) for name, tensor in kept.items()})

    def _run_tuned(self, group: Group, training: bool, *inputs: Tensor) -> Tensor:  # type: ignore[override]
        if group[0].name in self._divided and group[0].kind not in MIXING:
            named = zip(outside_inputs(group), inputs, strict=True)
            inputs = tuple(x if name in self._divided else x[..., self._channels] for name, x in named)
        if group[0].name in self._divided and group[0].kind == "flatten":  # it has no kernels to leave out
            return super()._run_tuned(group, training, *inputs)[..., self._channels]
        if group[0].kind == "global_mean_pool":  # PyTorch's rounding depends on the number of channels
            return torch.from_numpy(_pooled(inputs[0].numpy(), "mean"))
        return super()._run_tuned(group, training, *inputs)
