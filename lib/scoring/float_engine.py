"""Runs a float model of images through our own kernels, in PyTorch."""

import torch

from howdah.lib.arrays import Floats
from howdah.lib.features.rewriting import fold_every_norm
from howdah.lib.images.decoding import Pixels
from howdah.lib.images.scaling import standardise
from howdah.lib.nets.model import Model
from howdah.lib.nets.network import FrozenNetwork
from howdah.lib.nets.weights import Layout
from howdah.lib.scoring.verdicts import require_finite


class FloatEngine:
    def __init__(self, model: Model) -> None:
        self._model = model
        net, views = fold_every_norm(model.architecture, Layout(model.architecture).views(model.weights))
        tensors = {name: torch.from_numpy(view) for name, view in views.items()}
        self._network = FrozenNetwork(net, tensors)

    def probabilities(self, pixels: Pixels) -> Floats:
        images = torch.from_numpy(standardise(pixels, self._model.mean, self._model.deviation))
        with torch.no_grad():
            scores = self._network(images, training=False)
        require_finite(scores.numpy())
        return scores.softmax(1).numpy()
