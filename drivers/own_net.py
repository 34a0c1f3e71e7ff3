"""A run's dealings with a net that the user names as `--net package.module:function`."""

import numpy as np

from howdah.jobs.runners.threads import limited_threads
from howdah.lib.arrays import Floats
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.errors import HowdahError
from howdah.lib.nets.architecture import Architecture, Shape
from howdah.lib.nets.model import Model
from howdah.lib.progress import log
from howdah.lib.rounds.run import Run


class OwnNet:
    def __init__(self, name: str, seed: int) -> None:
        self._name, self._seed = name, seed
        self._made: dict[tuple[Shape, int], tuple[Architecture, Floats]] = {}

    def made_for(self, dataset: Dataset) -> tuple[Architecture, Floats]:
        return self._make(dataset.preparation.shape, len(dataset.classes))

    def check(self, run: Run) -> None:
        """Before any packing: the function is there, and still makes the net that the run began with."""
        from howdah.lib.nets.own import find_function  # other nets' drivers do without PyTorch

        find_function(self._name)
        if not (stored := run.settings()):
            return
        before = Architecture.from_json(stored["plan"]["traced"])
        net, weights = self._make(before.input_shape, before.shapes[before.layers[-1].name][0])
        if net != before:
            raise HowdahError(
                f"The run {run.folder} began with another net than {self._name} now makes; "
                "undo the change to resume it, or name a new folder."
            )
        if run.start.exists() and not np.array_equal(Model.load(run.start).weights, weights):
            log.warning("%s now gives other first weights; the run keeps those it began with.", self._name)

    def _make(self, shape: Shape, classes: int) -> tuple[Architecture, Floats]:
        from howdah.lib.nets.own import own_net

        if (shape, classes) not in self._made:
            with limited_threads(1):  # so that the first weights do not follow the driver's cores
                self._made[shape, classes] = own_net(self._name, shape, classes, self._seed)
        return self._made[shape, classes]
