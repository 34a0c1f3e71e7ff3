"""What the jobs behind `evaluate` and `predict` share."""

from collections.abc import Iterator

from howdah.jobs.base import HowdahJob
from howdah.lib.nets.model import Model
from howdah.lib.scoring.inputs import Piece
from howdah.lib.scoring.samples import read_samples
from howdah.lib.scoring.verdicts import Verdict
from howdah.lib.storage import Location

IMAGE_PLUGINS = ("PIL.JpegImagePlugin", "PIL.PngImagePlugin")


class ScoringJob(HowdahJob):
    """The settings are `model`, and `data`: the data set, folder or archive that the pieces refer to."""

    PRELOAD: tuple[str, ...] = ("howdah.lib.scoring.classifier", *IMAGE_PLUGINS)

    def mapper_init(self) -> None:
        from howdah.lib.scoring.classifier import Classifier  # the driver needs no PyTorch

        self.classifier = Classifier(Model.load(Location.parse(self.settings["model"])))

    def verdicts(self, piece: Piece) -> Iterator[Verdict]:
        data = Location.parse(self.settings["data"])
        for batch in self.classifier.judge(read_samples(data, piece, self.classifier.model)):
            yield from batch
            self.advance(len(batch))
