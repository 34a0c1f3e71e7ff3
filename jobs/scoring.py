"""What the jobs behind `evaluate` and `predict` share."""

from collections.abc import Iterator
from typing import Any, Protocol

from howdah.jobs.base import IMAGE_PLUGINS, HowdahJob
from howdah.lib.scoring.verdicts import Judge, Verdicts

FOR_IMAGES = (
    "howdah.lib.scoring.classifier",
    "howdah.lib.datasets.shards",
    "pyarrow.compute",
    *IMAGE_PLUGINS,
)
INT8_PRELOAD = ("howdah.lib.integer.engine", *FOR_IMAGES)
SMALL_PRELOAD = ("howdah.lib.scoring.numpy_engine", *FOR_IMAGES)


class Recorder(Protocol):
    def record(self, verdicts: Verdicts) -> None: ...

    def finish(self) -> tuple[Any, dict[str, Any]]: ...


class ScoringJob(HowdahJob):
    """The settings are `model`, and `data`: the data set, folder or archive that the pieces refer to.

    The model is one of images, unless `TableJob` is mixed in. A task's verdicts are one part of the output.
    """

    PRELOAD: tuple[str, ...] = ("howdah.lib.scoring.float_engine", *FOR_IMAGES)
    WITH_TRUTH = False
    IS_SMALL = False

    def new_judge(self) -> Judge:
        from howdah.lib.integer.model import load_image_model
        from howdah.lib.scoring.classifier import ImageJudge, engine_for  # a table's job needs neither

        model, threads = load_image_model(self.place("model")), self.options.threads
        engine = engine_for(model, threads, self.IS_SMALL)
        return ImageJudge(model, self.place("data"), self.WITH_TRUTH, threads, engine)

    def new_recorder(self) -> Recorder:
        raise NotImplementedError

    def mapper_init(self) -> None:
        self.judge = self.new_judge()
        self.recorder: Recorder | None = None

    def mapper(self, _: None, piece: Any) -> Iterator[tuple[Any, Any]] | None:
        for verdicts in self.judge.verdicts(piece):
            self.recorder = self.recorder or self.new_recorder()
            self.recorder.record(verdicts)
            self.advance(len(verdicts.errors))
        return None

    def mapper_final(self) -> Iterator[tuple[Any, Any]]:
        if self.recorder:
            yield self.recorder.finish()
            self.recorder = None
