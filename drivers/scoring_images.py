"""Finding the images for a model, and sizing the job."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from math import ceil
from typing import TYPE_CHECKING, Any

from howdah.drivers.scoring import Order, Scoring, work_folder
from howdah.drivers.submission import JobRequest, Pairs, resolve_runner, runner_for_work
from howdah.lib.cpu import FLOPS_PER_SECOND, usable_cores
from howdah.lib.errors import HowdahError
from howdah.lib.integer.model import ImageModel, IntegerModel, load_image_model
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.soundness import working_values
from howdah.lib.scoring import numpy_engine
from howdah.lib.scoring.batching import MOST_SECONDS_OF_A_SMALL_JOB, batch_size, most_tiles
from howdah.lib.scoring.inputs import Inputs, opened_inputs
from howdah.lib.scoring.mismatch import refuse_table
from howdah.lib.scoring.verdicts import Verdicts
from howdah.lib.storage import Location
from howdah.lib.wording import some_classes

# Jobs are imported where they are used, since the smallest work is done without mrjob.
if TYPE_CHECKING:
    from howdah.jobs.base import HowdahJob
    from howdah.jobs.scoring import ScoringJob

# Rough figures for one core, like `FLOPS_PER_SECOND`.
IMAGES_PER_SECOND = 5000
DECODED_BYTES_PER_SECOND = 2e7
WRITTEN_BYTES_PER_SECOND = 1e8

BASE_MEMORY_MB = 2048  # PyTorch, a shard, and the largest image that we decode


class ImageScoring(Scoring[ImageModel, Inputs]):
    UNIT = "images"

    @property
    def EVALUATE(self) -> "type[ScoringJob]":
        from howdah.jobs.evaluate import EvaluateJob
        from howdah.jobs.evaluate_small import EvaluateSmallJob

        return EvaluateSmallJob if self.is_small else EvaluateJob

    @property
    def PREDICT(self) -> "type[ScoringJob]":
        from howdah.jobs.predict import PredictJob
        from howdah.jobs.predict_small import PredictSmallJob

        return PredictSmallJob if self.is_small else PredictJob

    @property
    def flops_per_second(self) -> float:
        return FLOPS_PER_SECOND

    @property
    def is_small(self) -> bool:
        """It chooses a float model's engine, and so its rounding: the runner and workers must have no say."""
        net = self.model.architecture
        return self.seconds(net) < MOST_SECONDS_OF_A_SMALL_JOB and numpy_engine.can_run(net)

    def run(self, job: "type[ScoringJob]", phase: str) -> Pairs:
        net = self.model.architecture
        shares = self.inputs.shares(batch_size(net), self.tasks(net))
        return self.submit(self.request(job, shares, net, batch_size(net)), phase, self.inputs.count)

    def submit(self, request: JobRequest, phase: str, total: int) -> Pairs:
        """With no PyTorch to load, a short job would spend most of its time starting other processes."""
        execution, seconds = self.execution, self.seconds(self.model.architecture)
        if self.starts_quickly(request):
            execution = runner_for_work(self.order.execution, seconds, *self.order.places)
        return Scoring.submit(replace(self, execution=execution), request, phase, total)

    def starts_quickly(self, request: JobRequest) -> bool:
        return self.is_small and request.job in (self.EVALUATE, self.PREDICT)

    def verdicts_without_job(self) -> Iterator[Verdicts] | None:
        from howdah.lib.scoring.classifier import ImageJudge, engine_for

        if self.order.execution.runner or self.order.engine.given() or not self.is_small:
            return None
        threads = self.execution.threads or usable_cores()  # a small job's answers do not follow them
        engine = engine_for(self.model, threads, is_small=True)
        judge = ImageJudge(self.model, self.inputs.container, False, threads, engine)
        [pieces] = self.inputs.shares(batch_size(self.model.architecture), 1)
        return chain.from_iterable(map(judge.verdicts, pieces))

    def request(
        self, job: "type[HowdahJob]", inputs: Sequence[Iterable[Any]], net: Architecture, batch: int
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
        return self.tasks_for(self.seconds(net, row_bytes))

    def seconds(self, net: Architecture, row_bytes: int = 0) -> float:
        """Roughly, for all the work on one core."""
        writing = row_bytes / WRITTEN_BYTES_PER_SECOND
        flops = net.forward_flops * (most_tiles(self.model) or 1)
        per_image = flops / self.flops_per_second + 1 / IMAGES_PER_SECOND + writing
        return self.inputs.count * per_image + self.inputs.file_bytes / DECODED_BYTES_PER_SECOND


class Int8Scoring(ImageScoring):
    @property
    def EVALUATE(self) -> "type[ScoringJob]":
        from howdah.jobs.evaluate_int8 import EvaluateInt8Job

        return EvaluateInt8Job

    @property
    def PREDICT(self) -> "type[ScoringJob]":
        from howdah.jobs.predict_int8 import PredictInt8Job

        return PredictInt8Job

    @property
    def flops_per_second(self) -> float:
        return 3 * FLOPS_PER_SECOND

    def starts_quickly(self, request: JobRequest) -> bool:
        return True


@contextmanager
def image_scoring(order: Order, model: ImageModel | None = None) -> Iterator[ImageScoring]:
    """`model` is the order's, if the caller has loaded it."""
    model, chosen = model or load_image_model(order.model_file), order.chosen
    kind = _kind_of_scoring(order, model)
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
        yield kind(order, model, inputs, execution, work)


def _kind_of_scoring(order: Order, model: ImageModel) -> type[ImageScoring]:
    if order.engine.engine == "cpu":
        return Int8Scoring if isinstance(model, IntegerModel) else ImageScoring
    from howdah.drivers.scoring_accelerated import AcceleratedScoring, check_order

    check_order(order, model)
    return AcceleratedScoring


def _check_classes(source: Location, inputs: Inputs, model: ImageModel) -> None:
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
