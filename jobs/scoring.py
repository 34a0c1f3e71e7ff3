"""What the jobs behind `evaluate` and `predict` share."""

from collections.abc import Iterator
from typing import Any, Protocol

from howdah.jobs.base import IMAGE_PLUGINS, HowdahJob
from howdah.lib.scoring.verdicts import Judge, Verdicts


class Recorder(Protocol):
    def record(self, verdicts: Verdicts) -> None: ...

    def finish(self) -> tuple[Any, dict[str, Any]]: ...


class ScoringJob(HowdahJob):
    """The settings are `model`, and `data`: the data set, folder or archive that the pieces refer to.

    The model is one of images, unless `TableJob` is mixed in. A task's verdicts are one part of the output.
    """

    PRELOAD: tuple[str, ...] = ("howdah.lib.scoring.classifier", *IMAGE_PLUGINS)
    WITH_TRUTH = False

    def new_judge(self) -> Judge:
        from howdah.lib.nets.model import Model
        from howdah.lib.scoring.classifier import ImageJudge  # the driver needs no PyTorch

        return ImageJudge(Model.load(self.place("model")), self.place("data"), self.WITH_TRUTH)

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
