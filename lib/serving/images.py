"""Answers for an image."""

import io
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from howdah.lib.cpu import FLOPS_PER_SECOND
from howdah.lib.errors import HowdahError
from howdah.lib.images.decoding import FORMATS, Pixels, UnreadableImageError, load_image
from howdah.lib.integer.model import load_image_model
from howdah.lib.scoring.batching import MOST_SECONDS_OF_A_SMALL_JOB, most_tiles
from howdah.lib.scoring.classifier import Classifier, engine_for
from howdah.lib.scoring.numpy_engine import can_run
from howdah.lib.scoring.predictions import as_predictions
from howdah.lib.scoring.samples import Sample, as_net_takes
from howdah.lib.serving.answerer import Answerer, Row
from howdah.lib.serving.bodies import Upload
from howdah.lib.serving.limits import MOST_PIXELS, RefusalError
from howdah.lib.storage import Location


class ImageAnswerer(Answerer):
    FILE = "an image"

    def __init__(self, location: Location, threads: int = 1) -> None:
        self.model = load_image_model(location)
        # The engine that `predict` takes for one image, so that the two round alike.
        net = self.model.architecture
        seconds = net.forward_flops * (most_tiles(self.model) or 1) / FLOPS_PER_SECOND
        engine = engine_for(self.model, threads, seconds < MOST_SECONDS_OF_A_SMALL_JOB and can_run(net))
        self._classifier = Classifier(self.model, threads, engine)

    def inputs(self) -> dict[str, Any]:
        return self.model.preparation.to_json() | {"screened": self.model.screening is not None}

    def answer_file(self, upload: Upload, options: dict[str, Any]) -> list[Row]:
        if _is_too_large(upload.content):
            raise RefusalError(413, f"The image has over {MOST_PIXELS:,} pixels; scale it down.")
        try:
            return self._answer(load_image(upload.content, self.model.preparation), upload.name)
        except UnreadableImageError as error:
            raise HowdahError(f"The file cannot be read: {error}.") from None

    def warm_up(self) -> None:
        self._answer(
            np.random.default_rng(0).integers(256, size=self.model.preparation.shape, dtype=np.uint8), ""
        )

    def _answer(self, pixels: Pixels, name: str) -> list[Row]:
        samples = list(as_net_takes(iter([Sample(name, None, pixels)]), self.model))
        return as_predictions(self._classifier.judge(samples), self.model.classes).to_pylist()


def _is_too_large(content: bytes) -> bool:
    """By its header alone. Any other fault is for the decoder to name."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        try:
            width, height = Image.open(io.BytesIO(content), formats=FORMATS).size
        except Image.DecompressionBombError:
            return True
        return width * height > MOST_PIXELS
    return False
