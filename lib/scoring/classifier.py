"""A model, ready to run."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from howdah.lib.arrays import Floats
from howdah.lib.errors import HowdahError
from howdah.lib.images.decoding import Pixels
from howdah.lib.images.scaling import standardise
from howdah.lib.nets.model import Model
from howdah.lib.nets.network import Network
from howdah.lib.nets.weights import Layout
from howdah.lib.scoring.batching import batch_size, in_groups
from howdah.lib.scoring.samples import Sample
from howdah.lib.scoring.verdicts import TOP_CLASSES, Verdict


class Classifier:
    def __init__(self, model: Model) -> None:
        self.model = model
        views = Layout(model.architecture).views(model.weights)
        tensors = {name: torch.from_numpy(view) for name, view in views.items()}
        self._network = Network(model.architecture, tensors, "float32")
        self._batch = batch_size(model.architecture)
        self._has_tiles = bool(model.screening and model.screening.output == "tiles")

    def probabilities(self, pixels: Pixels) -> Floats:
        """Map prepared images (n, H, W, C) to (n, classes)."""
        images = torch.from_numpy(standardise(pixels, self.model.mean, self.model.deviation))
        with torch.no_grad():
            scores = self._network(images, training=False)
        if not scores.isfinite().all():
            raise HowdahError("The model's scores are not finite, so its training diverged; train it again.")
        return scores.softmax(1).numpy()

    def judge(self, samples: Iterable[Sample]) -> Iterator[list[Verdict]]:
        """Yield a verdict for every sample, in order, a batch at a time."""
        for batch in in_groups(samples, 1 if self._has_tiles else self._batch):
            rankings = self._rank([sample.pixels for sample in batch if sample.pixels is not None])
            yield [
                Verdict(path, label, error=error) if pixels is None else Verdict(path, label, *next(rankings))
                for path, label, pixels, error in batch
            ]

    def _vote(self, tiles: Pixels) -> Floats:
        """(1, classes): the mean over one image's tiles."""
        batches = (tiles[start : start + self._batch] for start in range(0, len(tiles), self._batch))
        return np.concatenate(list(map(self.probabilities, batches))).mean(axis=0, keepdims=True)

    def _rank(self, images: Sequence[Pixels]) -> Iterator[tuple[list[str], list[float]]]:
        probabilities = self._vote(*images) if self._has_tiles else self.probabilities(np.stack(images))
        best = np.argsort(-probabilities, axis=1, kind="stable")[:, :TOP_CLASSES]
        for numbers, top in zip(
            best.tolist(), np.take_along_axis(probabilities, best, 1).tolist(), strict=True
        ):
            yield [self.model.classes[number] for number in numbers], top
