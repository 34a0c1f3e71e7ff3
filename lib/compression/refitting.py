"""After a cut, fit each convolution so that it gives what it gave before, from the channels that are left.

    W = argmin |X W + c − Y|² + λ |W − W_cut|²

X holds the narrow net's patches, and Y the wide net's outputs in the kept channels. Layers are fitted in
running order, so each also makes up for the errors of those before. Retraining starts from the old features.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from howdah.lib.images.decoding import Pixels
from howdah.lib.images.scaling import standardise
from howdah.lib.nets.architecture import INPUT, Layer
from howdah.lib.nets.model import Model
from howdah.lib.nets.network import Network
from howdah.lib.nets.weights import Layout
from howdah.lib.pruning.coupling import channel_owners, norms_after
from howdah.lib.pruning.cutting import cut

MOST_PATCHES = 12_000
RIDGE = 0.01  # of a patch value's mean variance; more where the patches are few for their length


@torch.no_grad()
def cut_and_refit(wide: Model, removed: Mapping[str, Sequence[int]], pixels: Pixels) -> Model:
    """It holds a layer's maps for all of `pixels`, in both nets."""
    net, weights = cut(wide.architecture, wide.weights, removed)
    narrow, owners, norms = (
        replace(wide, architecture=net, weights=weights),
        channel_owners(net),
        norms_after(net),
    )
    images = torch.from_numpy(standardise(pixels, wide.mean, wide.deviation))
    before, after, random = _Walk(wide, images), _Walk(narrow, images), np.random.default_rng(0)
    for old, layer in zip(wide.architecture.layers, net.layers, strict=True):
        wanted = before.run(old)
        if layer.kind == "conv" and layer.name in norms and layer.inputs != (INPUT,):
            kept = np.delete(np.arange(old.width), removed.get(owners[layer.name], []))
            places = _some_places(wanted.shape[:3], random)
            kernels = after.network.tensors[f"{layer.name}.weight"]
            offset = _fit(
                kernels, _patches(after.maps[layer.inputs[0]], layer, places), wanted[places][:, kept]
            )
            offset -= after.network.tensors.get(f"{layer.name}.bias", 0)  # which adds that much already
            after.network.tensors[f"{norms[layer.name]}.running_mean"].sub_(offset)
        after.run(layer)
    return narrow


class _Walk:
    """Runs a net a layer at a time, on the model's own weights. It keeps only the maps that are needed."""

    def __init__(self, model: Model, images: Tensor) -> None:
        net = model.architecture
        tensors = {name: torch.from_numpy(view) for name, view in Layout(net).views(model.weights).items()}
        self.network, self.maps = Network(net, tensors, "float32", tuned=False), {INPUT: images}
        self._last_reader = {name: layer for layer in net.layers for name in layer.inputs}

    def run(self, layer: Layer) -> Tensor:
        result = self.network.run_layer(layer, *(self.maps[name] for name in layer.inputs))
        self.maps = {name: x for name, x in self.maps.items() if self._last_reader.get(name) is not layer}
        return self.maps.setdefault(layer.name, result)


def _some_places(shape: Sequence[int], random: np.random.Generator) -> tuple[Tensor, ...]:
    """Images, rows and columns."""
    count = int(np.prod(shape))
    chosen = random.choice(count, min(count, MOST_PATCHES), replace=False)
    return tuple(map(torch.from_numpy, np.unravel_index(chosen, tuple(shape))))


def _patches(maps: Tensor, layer: Layer, places: tuple[Tensor, ...]) -> Tensor:
    """(places, channels × kernel²), in the order of a kernel's weights."""
    padded = functional.pad(maps, (0, 0, *[layer.padding] * 4))
    return (
        padded.unfold(1, layer.kernel, layer.stride).unfold(2, layer.kernel, layer.stride)[places].flatten(1)
    )


def _fit(kernels: Tensor, patches: Tensor, wanted: Tensor) -> Tensor:
    """Change `kernels` in place, and return the constant c that the fit adds to each."""
    errors = wanted - patches @ kernels.flatten(1).T
    centred = patches - patches.mean(0)
    gram = (centred.T @ centred).double()
    ridge = RIDGE * max(1, 4 * len(gram) / len(patches)) * gram.diagonal().mean() + 1e-12
    gram.diagonal().add_(ridge)
    change = torch.linalg.solve(gram, (centred.T @ errors).double()).float()
    kernels += change.T.reshape(kernels.shape)
    return errors.mean(0) - patches.mean(0) @ change
