"""From a net with an empty head to a model: top up, cache the trunk's features, fit the head, fine-tune.

Each step leaves files, and is skipped if they are there, so a run resumes wherever it was stopped.
"""

from dataclasses import dataclass, replace
from itertools import accumulate
from math import ceil, prod

import numpy as np

from howdah.drivers.scoring_images import BASE_MEMORY_MB
from howdah.drivers.submission import JobRequest, default_workers, run_job, tasks_for
from howdah.drivers.top_up import top_up
from howdah.drivers.training_rounds import TrainingRounds
from howdah.drivers.training_stages import training_request
from howdah.jobs.trunk import TrunkJob
from howdah.jobs.tune import TuneJob
from howdah.lib.arrays import Floats, equal_ranges
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.execution import Execution
from howdah.lib.nets.model import Model
from howdah.lib.nets.model_file import MODEL_FILE, Tensors
from howdah.lib.nets.weights import Layout
from howdah.lib.progress import log
from howdah.lib.rounds.lease import Lease
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.rounds.run import Run
from howdah.lib.storage import Location
from howdah.lib.training.memory import task_memory_mb
from howdah.lib.training.schedule import LABEL_SMOOTHING
from howdah.lib.transfer.cache import FeatureCache, Piece, pieces_of
from howdah.lib.transfer.head import fit_head, leaning_to_rare
from howdah.lib.transfer.plan import TuningPlan
from howdah.lib.wording import counted

CACHE_FOLDER = "cache"
MOST_HEAD_VALUES = 1 << 24  # of a split's embeddings: the driver fits the head, and holds them


@dataclass(frozen=True)
class TransferStages:
    run: Run
    plan: TuningPlan
    execution: Execution
    options: RoundOptions
    lease: Lease

    def make_model(self, dataset: Dataset) -> None:
        plan, topped, place = self.plan, dataset, self.run.folder / CACHE_FOLDER / "data"
        self._cache.folder.make_folder()
        if plan.rare == "top-up":
            topped = top_up(dataset, place, self.execution, self.lease.folder, plan.seed)
        model = self._trained(topped)
        if topped is not dataset and "validation" in dataset.splits:
            model = self._leaning_to_rare(model, dataset)
        model.save(self.run.model)

    @property
    def _cache(self) -> FeatureCache:
        return FeatureCache(self.run.folder / CACHE_FOLDER / "features")

    def _trained(self, dataset: Dataset) -> Model:
        plan, model, head = self.plan, Model.load(self.run.start), self.run.stage("head")
        shape = plan.tail(model.architecture).architecture.input_shape
        train, validation = (pieces_of(dataset, split, shape) for split in ("train", "validation"))
        if plan.thaw:
            megabytes = ceil(2e-6 * prod(shape) * dataset.rows("train"))
            log.info(f"The frozen trunk's features take {megabytes:,} MB until the run ends.")
        self._run_trunk(self.run.start, model, dataset, train + validation, self._cache)
        if not plan.thaw:
            self.run.write_metrics([])
            return self._with_fitted_head(model, train, validation)
        if not head.model.exists():
            head.folder.make_folder()
            self._with_fitted_head(model, train, validation).save(head.model)
        return self._fine_tuned(Model.load(head.model), dataset, len(train))

    def _run_trunk(
        self, file: Location, model: Model, dataset: Dataset, pieces: list[Piece], cache: FeatureCache
    ) -> None:
        if not (pieces := [piece for piece in pieces if not cache.has(piece)]):
            return
        threads = self.plan.threads
        shares = self.execution.workers or default_workers(replace(self.execution, threads=threads))
        tasks = tasks_for(min(shares, len(pieces)), self.execution, threads)
        places = {"model": str(file), "data": str(dataset.location), "cache": str(cache.folder)}
        request = JobRequest(
            TrunkJob,
            places | {"thaw": self.plan.thaw, "threads": threads},
            [pieces[share.start : share.stop] for share in equal_ranges(len(pieces), tasks)],
            threads=threads,
            memory_mb=BASE_MEMORY_MB + (6 * model.weights.nbytes >> 20),
        )
        images = sum(piece.stop - piece.start for piece in pieces)
        run_job(request, self.execution, self.lease.folder, ("Computing features", images, "images"))

    def _with_fitted_head(self, model: Model, train: list[Piece], validation: list[Piece]) -> Model:
        head = fit_head(
            self._cache.embeddings(_sample(train, model)),
            self._cache.embeddings(_sample(validation, model)) if validation else None,
            len(model.classes),
            LABEL_SMOOTHING if self.plan.thaw else 0,
        )
        return _with_head(model, head)

    def _leaning_to_rare(self, model: Model, dataset: Dataset) -> Model:
        shape, cache = self.plan.tail(model.architecture).architecture.input_shape, self._cache
        pieces = _sample(pieces_of(dataset, "validation", shape), model)
        if self.plan.thaw:  # the embeddings have moved
            cache = FeatureCache(self.lease.folder.new_hidden_name())
            cache.folder.make_folder()
            model.save(file := cache.folder / MODEL_FILE)
            self._run_trunk(file, model, dataset, pieces, cache)
        tensors = Layout(model.architecture).views(model.weights)
        head = np.column_stack([tensors[spec.name] for spec in model.architecture.tensors[-2:]])
        return _with_head(
            model, leaning_to_rare(head, dataset.class_counts["train"], cache.embeddings(pieces))
        )

    def _fine_tuned(self, model: Model, dataset: Dataset, pieces: int) -> Model:
        plan, tail = self.plan, self.plan.tail(model.architecture)
        log.info(
            f"Fine-tuning the head and {counted(plan.thaw, 'block')} for {plan.epochs:g} epochs: "
            f"{plan.workers} × {plan.batch} images a step, in {plan.precision}."
        )
        plain, layout = training_request(dataset, plan, tail), Layout(tail.architecture)
        request = replace(
            plain,
            job=TuneJob,
            settings=plain.settings | {"cache": str(self._cache.folder)},
            memory_mb=task_memory_mb(tail.architecture, plan, pieces),
        )
        first = layout.flattened(Layout(model.architecture).views(model.weights))
        rounds = TrainingRounds(plan, self.execution, self.options, self.lease, "Fine-tuning")
        return _changed(model, layout.views(rounds.run(self.run, request, first)))


def _changed(model: Model, changed: Tensors) -> Model:
    layout = Layout(model.architecture)
    return replace(model, weights=layout.flattened(layout.views(model.weights) | changed))


def _with_head(model: Model, head: Floats) -> Model:
    weight, bias = model.architecture.tensors[-2:]
    return _changed(model, {weight.name: head[:, :-1], bias.name: head[:, -1]})


def _sample(pieces: list[Piece], model: Model) -> list[Piece]:
    """As many as the driver can hold the embeddings of. Shards are shuffled, so the first are fair."""
    most = MOST_HEAD_VALUES // model.architecture.tensors[-2].shape[1]
    before = accumulate((piece.stop - piece.start for piece in pieces), initial=0)
    return [piece for piece, rows in zip(pieces, before, strict=False) if rows < most]
