"""A model of images, ready to run."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from howdah.lib.arrays import Floats
from howdah.lib.images.decoding import Pixels
from howdah.lib.integer.model import ImageModel, IntegerModel
from howdah.lib.scoring.batching import batch_size, in_groups, most_tiles
from howdah.lib.scoring.inputs import Piece
from howdah.lib.scoring.samples import Sample, read_samples
from howdah.lib.scoring.verdicts import Verdicts
from howdah.lib.storage import Location

NO_CLASS = "not in a class's folder"

Engine = Callable[[Pixels], Floats]


class Classifier:
    """`threads` is for an int8 model in our usual engine. A float one follows PyTorch's setting."""

    def __init__(self, model: ImageModel, threads: int = 1, engine: Engine | None = None) -> None:
        self.model = model
        self._run = engine or _usual_engine(model, threads)
        self._batch = batch_size(model.architecture)
        self._has_tiles = bool(most_tiles(model))

    @property
    def images_at_once(self) -> int:
        return 1 if self._has_tiles else self._batch

    def probabilities(self, pixels: Pixels) -> Floats:
        """Map prepared images (n, H, W, C) to (n, classes)."""
        return self._run(pixels)

    def judge(self, samples: Sequence[Sample], with_truth: bool = False) -> Verdicts:
        """For `images_at_once` samples at most."""
        outputs = np.zeros((len(samples), len(self.model.classes)), np.float32)
        if images := {row: each.pixels for row, each in enumerate(samples) if each.pixels is not None}:
            pixels = list(images.values())
            outputs[list(images)] = (
                self._vote(*pixels) if self._has_tiles else self.probabilities(np.stack(pixels))
            )
        errors = [each.error or (NO_CLASS if with_truth and not each.label else None) for each in samples]
        return Verdicts(
            pa.record_batch({"path": [each.path for each in samples]}),
            outputs,
            pa.array(errors, pa.string()),
            pa.array([each.label for each in samples], pa.string()) if with_truth else None,
        )

    def _vote(self, tiles: Pixels) -> Floats:
        """(1, classes): the mean over one image's tiles."""
        batches = (tiles[start : start + self._batch] for start in range(0, len(tiles), self._batch))
        return np.concatenate(list(map(self.probabilities, batches))).mean(axis=0, keepdims=True)


def _usual_engine(model: ImageModel, threads: int) -> Engine:
    """Neither pays for the other's imports."""
    if isinstance(model, IntegerModel):
        from howdah.lib.integer import engine

        runtime = engine.Engine(model, threads)
        return lambda pixels: model.probabilities(runtime.output("integers", pixels))
    from howdah.lib.scoring.float_engine import FloatEngine

    return FloatEngine(model).probabilities


class ImageJudge:
    def __init__(
        self, model: ImageModel, data: Location, with_truth: bool, threads: int, engine: Engine | None = None
    ) -> None:
        self.classes = model.classes
        self._model, self._data, self._with_truth = model, data, with_truth
        self._classifier = Classifier(model, threads, engine)

    def verdicts(self, piece: Piece) -> Iterator[Verdicts]:
        samples = read_samples(self._data, piece, self._model)
        for group in in_groups(samples, self._classifier.images_at_once):
            yield self._classifier.judge(group, self._with_truth)
