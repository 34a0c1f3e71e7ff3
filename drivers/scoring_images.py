"""Finding the images for a model, and sizing the job."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from typing import Any

from howdah.drivers.scoring import FLOPS_PER_SECOND, Order, Scoring, work_folder
from howdah.drivers.submission import JobRequest, Pairs, resolve_runner
from howdah.jobs.base import HowdahJob
from howdah.jobs.evaluate import EvaluateJob
from howdah.jobs.predict import PredictJob
from howdah.jobs.scoring import ScoringJob
from howdah.lib.errors import HowdahError
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.model import Model
from howdah.lib.nets.soundness import working_values
from howdah.lib.scoring.batching import batch_size, most_tiles
from howdah.lib.scoring.inputs import Inputs, opened_inputs
from howdah.lib.scoring.mismatch import refuse_table
from howdah.lib.storage import Location
from howdah.lib.wording import some_classes

# Rough figures for one core, like `FLOPS_PER_SECOND`.
IMAGES_PER_SECOND = 5000
DECODED_BYTES_PER_SECOND = 2e7
WRITTEN_BYTES_PER_SECOND = 1e8

BASE_MEMORY_MB = 2048  # PyTorch, a shard, and the largest image that we decode


class ImageScoring(Scoring[Model, Inputs]):
    EVALUATE, PREDICT, UNIT = EvaluateJob, PredictJob, "images"

    def run(self, job: type[ScoringJob], phase: str) -> Pairs:
        net = self.model.architecture
        shares = self.inputs.shares(batch_size(net), self.tasks(net))
        return self.submit(self.request(job, shares, net, batch_size(net)), phase, self.inputs.count)

    def request(
        self, job: type[HowdahJob], inputs: Sequence[Iterable[Any]], net: Architecture, batch: int
    ) -> JobRequest:
        """For tasks that run `net`, which may be only a part of the model."""
        # Loading holds the weights three times over, and Winograd's kernels are larger than plain ones.
        needed = 6 * self.model.weights.nbytes + 4 * batch * working_values(net)
        return JobRequest(
            job,
            self.settings(self.inputs.container),
            inputs,
            threads=self.execution.threads or 1,
            memory_mb=BASE_MEMORY_MB + ceil(needed / 2**20),
        )

    def tasks(self, net: Architecture, row_bytes: int = 0) -> int:
        writing = row_bytes / WRITTEN_BYTES_PER_SECOND
        flops = net.forward_flops * (most_tiles(self.model) or 1)
        per_image = flops / FLOPS_PER_SECOND + 1 / IMAGES_PER_SECOND + writing
        return self.tasks_for(
            self.inputs.count * per_image + self.inputs.file_bytes / DECODED_BYTES_PER_SECOND
        )


@contextmanager
def image_scoring(order: Order, check: Callable[[Model], object] = lambda _: None) -> Iterator[ImageScoring]:
    """`check` may refuse the model before the data is listed, which can take long."""
    model, chosen = Model.load(order.model_file), order.chosen
    check(model)
    order.data.require()
    refuse_table(order.data, "the model", chosen.image_column)
    if given := order.reading.given() + order.keeping.given():
        raise HowdahError(f"{given[0]} is for a model of a table, and this one takes images; leave it out.")
    execution, held_out = resolve_runner(order.execution, *order.places), order.destination is None
    with (
        work_folder(execution, order.destination) as work,
        opened_inputs(order.data, model.preparation, chosen.split, held_out, work, chosen) as inputs,
    ):
        if held_out:
            _check_classes(order.data, inputs, model)
        yield ImageScoring(order, model, inputs, execution, work)


def _check_classes(source: Location, inputs: Inputs, model: Model) -> None:
    if not inputs.classes:
        raise HowdahError(
            f"{source} has no class folders to score against; put each class's images in a folder "
            "of its name, or use `howdah predict`."
        )
    if inputs.classes.isdisjoint(model.classes):
        raise HowdahError(
            f"{source} has {some_classes(sorted(inputs.classes))}, but the model knows only "
            f"{some_classes(model.classes)}; name the folders as its classes, or use `howdah predict`."
        )
