"""`howdah compress`: a float model of images in, the smallest int8 one that is still good enough out."""

import time
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from math import ceil
from typing import Any, Self

from howdah.drivers.ancestry import require_same_split, settings_behind
from howdah.drivers.compression_steps import LESSONS, TOPPED_UP, CompressionSteps, model_file
from howdah.drivers.run_setup import RunSetup, Settings
from howdah.drivers.train_images import ImageTraining
from howdah.lib.compression.holding_out import FIRST, write_with_validation
from howdah.lib.compression.options import CompressOptions, RetrainOptions
from howdah.lib.compression.search import Candidate, smallest
from howdah.lib.datasets.manifest import Dataset, is_dataset
from howdah.lib.errors import HowdahError
from howdah.lib.execution import Execution
from howdah.lib.integer.model import load_image_model
from howdah.lib.integer.quantising import require_quantisable
from howdah.lib.nets.model import Model
from howdah.lib.options import Options, refuse_unknown
from howdah.lib.progress import log
from howdah.lib.records.options import ColumnOptions
from howdah.lib.rounds.lease import Lease
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.rounds.run import Run
from howdah.lib.storage import Location, Place
from howdah.lib.training.plan import Plan
from howdah.lib.wording import some_classes

RESPLIT = "with-validation"
PLOT, FLOAT_MODEL = "trade-offs.png", "float.safetensors"
STEPS, LEAST_EPOCHS, MOST_EPOCHS = 250, 3, 30  # after each cut
RATE_SHARE = 0.2  # of that for training from nothing
TRUSTED_VALIDATION = 3  # images that --max-drop should come to


@dataclass(frozen=True)
class Compressed:
    model: str
    digest: str
    chosen: str  # a candidate's name
    size_ratio: float  # of the files
    bytes: int
    forward_flops: int
    accuracy: float  # on `split`, which steers nothing if it is the test split
    accuracy_before: float
    macro_f1: float
    recall: dict[str, float]
    recall_before: dict[str, float]
    confusion: dict[str, dict[str, int]]
    split: str
    records: int  # training images
    skipped: int
    candidates: list[dict[str, Any]]  # each a `Candidate`
    seconds: float


def compress(model: Place, data: Place, run: Place, **options: Any) -> Compressed:
    """Compress a model file or a run's model, or resume the compression that is in `run`.

    The options are those of `CompressOptions`, `RetrainOptions`, `ColumnOptions`, `RoundOptions` and
    `Execution`.
    """
    started = time.monotonic()
    setup = Compression.parse(Location.parse(model), Location.parse(data), Run(Location.parse(run)), options)
    setup.check()
    return Compressed(str(setup.run.model), **setup.complete(), seconds=time.monotonic() - started)


@dataclass(frozen=True)
class Compression(RunSetup[Dataset, Plan]):
    kind = "images"
    version = 3
    shaping_execution = ("workers", "threads")

    named: Location
    original: Model
    images: ImageTraining  # packs and plans as `train` does
    options: CompressOptions
    retraining: RetrainOptions

    @classmethod
    def parse(cls, model: Location, source: Location, run: Run, options: dict[str, Any]) -> Self:
        own = CompressOptions.take_from(options), RetrainOptions.take_from(options)
        execution, rounds = Execution.take_from(options), RoundOptions.take_from(options)
        columns = ColumnOptions.take_from(options)
        refuse_unknown(options)
        if is_gone := run.start.exists() and not model.exists():
            log.warning("There is no %s, so this goes on with the model that the run began on.", model)
        original = Model.load(run.start if is_gone else model)
        given = asdict(columns) | asdict(own[1]) | asdict(execution)
        if not is_dataset(source):
            wanted = original.preparation
            size = wanted.height if wanted.height == wanted.width else None
            given |= {"size": size, "fit": wanted.fit, "grey": wanted.channels == 1}
        images = ImageTraining.parse(source, run, given)
        return cls(source, run, execution, rounds, images.packing, model, original, images, *own)

    @property
    def command(self) -> str:
        return "compress"

    def check(self) -> None:
        super().check()
        require_quantisable(self.original.architecture)
        if not (stored := self.run.settings()):
            require_same_split(self, self.named)
        elif stored["model_checksum"] != self._checksum:
            raise HowdahError(
                f"The run {self.run.folder} began on another model; name a new folder for the run."
            )

    def begin(self, origin: Settings, asked: Settings, plan: Settings) -> None:
        super().begin(origin | {"model_checksum": self._checksum}, asked, plan)

    def open_dataset(self, location: Location) -> Dataset:
        return Dataset.open(location)

    def fingerprint(self) -> str:
        return self.images.fingerprint()

    def pack_into(self, draft: Location) -> None:
        self.images.pack_into(draft)

    def shaping_options(self) -> list[Options]:
        return [self.options, self.retraining]

    def new_plan(self, dataset: Dataset) -> Plan:
        self._require_fit(dataset)
        if (settings_behind(self.named) or {}).get("data_digest") != dataset.digest:
            log.warning(
                "This may not be the data set that the model was trained on. "
                "If it has seen the held-out images, their scores are too good."
            )
        images, asked = self.images, self.retraining
        usual = images.new_plan(dataset)
        needed = ceil(STEPS * usual.batch * usual.workers / dataset.rows("train"))
        epochs = asked.epochs or min(max(needed, LEAST_EPOCHS), MOST_EPOCHS)
        training = replace(images.training, epochs=epochs, augment=usual.augment)
        plan = replace(images, training=training).new_plan(dataset)
        return replace(plan, rate=round(RATE_SHARE * plan.rate, 4)) if asked.rate is None else plan

    def recall_plan(self, stored: Settings) -> Plan:
        return Plan(**stored)

    def make_model(self, dataset: Dataset, plan: Plan, lease: Lease) -> None:
        from howdah.lib.compression.plot import trade_offs

        dataset = dataset if "validation" in dataset.splits else self._with_validation(dataset)
        self._warn_if_unsure(dataset)
        run = self.run
        if not run.start.exists():
            self.original.save(run.start)
        candidates = CompressionSteps(
            run, dataset, plan, self.options, self.execution, self.rounds, lease
        ).candidates()
        chosen = smallest(candidates)
        if not (run.folder / PLOT).exists():
            (run.folder / PLOT).write(trade_offs(candidates, chosen, self.options.max_drop))
        if not (run.folder / FLOAT_MODEL).exists():
            model_file(run, chosen.name, as_float=True).copy_to(run.folder / FLOAT_MODEL)
        run.write_metrics(map(asdict, candidates))
        model_file(run, chosen.name).copy_to(run.model)

    def measure(self, dataset: Dataset, plan: Plan) -> Settings:
        for name in (RESPLIT, TOPPED_UP, LESSONS):
            if (folder := self.run.stage(name).folder).exists():
                folder.delete()
        candidates = self.run.metrics()
        chosen = smallest([Candidate(**each) for each in candidates])
        before = self.held_out_scores(dataset, {"accuracy": None, "recall": {}}, self.run.start)
        return {
            "digest": load_image_model(self.run.model).digest,
            "chosen": chosen.name,
            "size_ratio": chosen.bytes / candidates[0]["bytes"],
            "bytes": chosen.bytes,
            "forward_flops": chosen.forward_flops,
            **self.held_out_scores(dataset, dict.fromkeys(("accuracy", "macro_f1", "recall", "confusion"))),
            "accuracy_before": before["accuracy"],
            "recall_before": before["recall"],
            "candidates": candidates,
        }

    @cached_property
    def _checksum(self) -> str:
        return self.original.checksum

    def _require_fit(self, dataset: Dataset) -> None:
        model, data = self.original, self.source
        if dataset.classes != model.classes:
            raise HowdahError(
                f"{data} has {some_classes(dataset.classes)}, and the model "
                f"{some_classes(model.classes)}; give the data that it was trained on."
            )
        if (dataset.unscreened().preparation, dataset.screening) != (model.preparation, model.screening):
            raise HowdahError(
                f"{data} is not sized and screened as the model's images of {model.preparation} were; "
                "give the data set that it was trained on, such as the folder `data` in its run."
            )
        can_spare = not dataset.screening and max(dataset.class_counts["train"]) > FIRST
        if "validation" not in dataset.splits and not can_spare:
            raise HowdahError(f"{data} has no validation images to judge by; give it a `val` folder.")

    def _with_validation(self, dataset: Dataset) -> Dataset:
        log.warning(
            "There is no validation split, so a tenth of the training images is kept from retraining, to "
            "judge by. The original has seen them, so a `val` folder would judge better."
        )
        folder = self.run.stage(RESPLIT).folder
        if not folder.exists():
            folder.parent.make_folder()
            with folder.staged() as draft:
                write_with_validation(dataset, draft)
        return Dataset.open(folder)

    def _warn_if_unsure(self, dataset: Dataset) -> None:
        images, counts = dataset.rows("validation"), dataset.class_counts["validation"]
        if unguarded := [name for name, count in zip(dataset.classes, counts, strict=True) if not count]:
            log.warning(
                "No validation image is of %s, so nothing guards that recall.", some_classes(unguarded)
            )
        if images * self.options.max_drop / 100 < TRUSTED_VALIDATION:
            log.warning(
                f"Each of the {images:,} validation images is worth {100 / images:.2g} points, so the drop "
                "on new images may be larger than --max-drop. The test split will show it."
            )
