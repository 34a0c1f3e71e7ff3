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
from howdah.lib.scoring.verdicts import Verdicts, strings_or_nulls
from howdah.lib.storage import Location
from howdah.lib.tables.arrow import strings

NO_CLASS = "not in a class's folder"

Engine = Callable[[Pixels], Floats]


class Classifier:
    """`threads` is for an int8 model in our usual engine. A float one follows PyTorch's setting."""

    def __init__(self, model: ImageModel, threads: int = 1, engine: Engine | None = None) -> None:
        self.model = model
        self._run = engine or engine_for(model, threads)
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
            pa.RecordBatch.from_arrays([strings(each.path for each in samples)], ["path"]),
            outputs,
            strings_or_nulls(errors),
            strings_or_nulls([each.label for each in samples]) if with_truth else None,
        )

    def _vote(self, tiles: Pixels) -> Floats:
        """(1, classes): the mean over one image's tiles."""
        batches = (tiles[start : start + self._batch] for start in range(0, len(tiles), self._batch))
        return np.concatenate(list(map(self.probabilities, batches))).mean(axis=0, keepdims=True)


def engine_for(model: ImageModel, threads: int, is_small: bool = False) -> Engine:
    """None pays for another's imports. `is_small` is of the whole job, so that its tasks all round alike."""
    if isinstance(model, IntegerModel):
        from howdah.lib.integer.engine import integer_probabilities

        return integer_probabilities(model, threads)
    if is_small:
        from howdah.lib.scoring.numpy_engine import NumpyEngine

        return NumpyEngine(model, threads).probabilities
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
