"""The job behind `howdah accel run` and `howdah predict --engine`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from howdah.jobs.predict import PredictJob
from howdah.jobs.scoring import FOR_IMAGES
from howdah.lib.accelerator.options import EngineOptions
from howdah.lib.scoring.verdicts import Judge


class PredictAcceleratedJob(PredictJob):
    """As `PredictJob`, on the accelerator that the setting `engine` describes.

    A node with no OpenCL device uses its CPU. Each part also says what ran it, and the cycles counted.
    """

    PRELOAD = ("howdah.lib.accelerator.engines", *FOR_IMAGES)

    def new_judge(self) -> Judge:
        from howdah.lib.accelerator.engines import open_machine, probabilities
        from howdah.lib.integer.model import IntegerModel
        from howdah.lib.scoring.classifier import ImageJudge

        model, threads = IntegerModel.load(self.place("model")), self.options.threads
        self.machine = open_machine(model, EngineOptions(**self.settings["engine"]), threads)
        engine = partial(probabilities, self.machine) if self.machine else None
        return ImageJudge(model, self.place("data"), self.WITH_TRUTH, threads, engine)

    def mapper_final(self) -> Iterator[tuple[Any, Any]]:
        device, cycles = (self.machine.device, self.machine.cycles) if self.machine else (None, [])
        for name, part in super().mapper_final():
            yield name, part | {"device": device, "cycles": sum(cycles), "frames": len(cycles)}


if __name__ == "__main__":
    PredictAcceleratedJob.run()
