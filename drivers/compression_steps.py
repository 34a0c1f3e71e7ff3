"""Make and judge the candidates of `compress`. Each act leaves a file, and is skipped if that is there."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from howdah.drivers.evaluate import ClassesScored, evaluate
from howdah.drivers.predict import predict
from howdah.drivers.pruning import rank_channels
from howdah.drivers.submission import resolve_runner, runner_for_work, tasks_for
from howdah.drivers.top_up import top_up
from howdah.drivers.training_rounds import TrainingRounds
from howdah.drivers.training_stages import training_request
from howdah.jobs.retrain import RetrainJob
from howdah.jobs.runners.credentials import within_ticket
from howdah.jobs.runners.threads import limited_threads
from howdah.lib.compression.options import CompressOptions
from howdah.lib.compression.search import HALF, Candidate, Cut, fault_of, gentler_cut, halves_on
from howdah.lib.compression.teaching import write_lessons
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.datasets.shards import load_shard
from howdah.lib.execution import Execution
from howdah.lib.images.decoding import Pixels
from howdah.lib.integer.engine import seconds_an_image
from howdah.lib.integer.model import load_image_model
from howdah.lib.integer.quantising import quantise
from howdah.lib.nets.model import Model
from howdah.lib.progress import log
from howdah.lib.pruning.options import PruneJobOptions
from howdah.lib.pruning.widths import scaled_widths
from howdah.lib.rounds.lease import Lease
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.rounds.run import Run
from howdah.lib.scoring import metrics
from howdah.lib.scoring.batching import batch_size
from howdah.lib.storage import Location
from howdah.lib.training.plan import Plan, Stage
from howdah.lib.training.radius import at_radius

ORIGINAL, TOPPED_UP, LESSONS = "original", "topped-up", "lessons"  # stages
CALIBRATION_VALUES, LEAST_CALIBRATION, MOST_CALIBRATION = 5_000_000, 32, 512  # images
MDCV_SECONDS_A_WEIGHT = 1e-6


def model_file(run: Run, name: str, as_float: bool = False) -> Location:
    """A candidate's file. The original has only a float one, which is also that of step 0."""
    if name == ORIGINAL or (as_float and name == "step0"):
        return run.start
    return run.stage(name).model if as_float else run.stage(name).folder / "int8.safetensors"


@dataclass(frozen=True)
class CompressionSteps:
    run: Run
    dataset: Dataset
    plan: Plan
    options: CompressOptions
    execution: Execution
    rounds: RoundOptions
    lease: Lease

    def candidates(self) -> list[Candidate]:
        """The original, then the same in int8, then ever narrower nets."""
        original, steps = self._judged(ORIGINAL), [self._step(0, None)]
        while halves_on(steps) and self._new_widths(steps, cut := Cut(len(steps) - 1, HALF)):
            steps.append(self._step(len(steps), cut))
        if (last := gentler_cut(steps)) and self._new_widths(steps, last):
            steps.append(self._step(len(steps), last))
        return [original, *steps]

    def _new_widths(self, steps: list[Candidate], cut: Cut) -> bool:
        net = Model.load(model_file(self.run, steps[cut.parent].name, as_float=True)).architecture
        widths = list(scaled_widths(net, cut.scale, self.options.multiple).values())
        return all(widths != step.widths for step in steps)

    def _step(self, number: int, cut: Cut | None) -> Candidate:
        name = f"step{number}"
        home = self.run.stage(name)
        home.folder.make_folder()
        if cut and not home.start.exists():
            self._cut(cut).save(home.start)
        if cut and not home.model.exists():
            self._retrained(home, f"Step {number}").save(home.model)
        if not (file := model_file(self.run, name)).exists():
            model = Model.load(model_file(self.run, name, as_float=True))
            quantise(model, self._calibration(model)).save(file)
        return self._judged(name)

    def _cut(self, cut: Cut) -> Model:
        from howdah.lib.compression.refitting import cut_and_refit

        parent = model_file(self.run, f"step{cut.parent}", as_float=True) if cut.parent else self._normed
        method, plan = self.options.prune_by, self.plan
        options = PruneJobOptions(scale=cut.scale, prune_by=method, multiple=self.options.multiple)
        seconds = parent.status().size / 4 * MDCV_SECONDS_A_WEIGHT * (method == "mdcv")
        execution = runner_for_work(self.execution, seconds, self.run.folder)
        ranked = rank_channels(
            parent, options, execution, self.lease.folder, tasks_for(plan.workers, execution, 1)
        )
        wide, removed = Model.load(parent), {group: answer["removed"] for group, answer in ranked}
        images = np.concatenate(list(self._calibration(wide, least=1)))
        with limited_threads(
            plan.threads
        ):  # so that the bytes follow the run's settings, not the driver's cores
            model = cut_and_refit(wide, removed, images)
        return replace(model, weights=at_radius(model.architecture, model.weights))

    def _retrained(self, home: Run, phase: str) -> Model:
        model, share = Model.load(home.start), self.options.distil
        request = training_request(
            self._training_set, self.plan, Stage(model.architecture, range(self.plan.rounds))
        )
        own = {"mean": model.mean, "deviation": model.deviation, "distil": share}
        own |= {"lessons": str(self._lessons)} if share else {}
        request = replace(request, job=RetrainJob, settings=request.settings | own)
        execution = resolve_runner(self.execution, self.dataset.location, self.run.folder)
        rounds = TrainingRounds(self.plan, execution, self.rounds, self.lease, phase)
        return replace(model, weights=rounds.run(home, request, model.weights))

    def _judged(self, name: str) -> Candidate:
        home, file = self.run.stage(name), model_file(self.run, name)
        if not home.result.exists():
            scored = evaluate(file, self.dataset.location, split="validation", **self._scoring)
            assert isinstance(scored, ClassesScored)
            milliseconds = 1e3 * seconds_an_image(load_image_model(file))
            home.folder.make_folder()
            home.result.write_json({"confusion": scored.confusion, "milliseconds": milliseconds})
        found, before = home.result.read_json(), self.run.stage(ORIGINAL).result.read_json()["confusion"]
        net = Model.load(model_file(self.run, name, as_float=True)).architecture
        candidate = Candidate(
            name=name,
            widths=list(scaled_widths(net, 1, 1).values()),
            bytes=file.status().size,
            forward_flops=net.forward_flops,
            milliseconds=found["milliseconds"],
            accuracy=metrics.accuracy(found["confusion"]),
            recall=metrics.recall(found["confusion"]),
            fault=fault_of(before, found["confusion"], self.options),
        )
        verdict = f"; {candidate.fault}" if candidate.fault else ""
        log.info(f"{name}: {candidate.bytes / 1e6:.3g} MB, {candidate.accuracy:.1%} in validation{verdict}.")
        return candidate

    def _calibration(self, model: Model, least: int = LEAST_CALIBRATION) -> Iterator[Pixels]:
        """The first training images, which are a random sample."""
        shard, step = (
            load_shard(self.dataset, self.dataset.splits["train"][0]),
            batch_size(model.architecture),
        )
        wanted = CALIBRATION_VALUES // np.prod(model.architecture.input_shape)
        rows = np.arange(len(shard.labels))[: np.clip(wanted, least, MOST_CALIBRATION)]
        return (shard.pixels(rows[start : start + step]) for start in range(0, len(rows), step))

    @property
    def _scoring(self) -> dict[str, Any]:
        return asdict(within_ticket(self.execution, self.run.folder))

    @cached_property
    def _normed(self) -> Location:
        from howdah.lib.compression.norms import with_norms

        original, file = Model.load(self.run.start), self.lease.folder / "normed.safetensors"
        with_norms(original, self._calibration(original)).save(file)
        return file

    @cached_property
    def _training_set(self) -> Dataset:
        if self.options.rare == "leave":
            return self.dataset
        execution = resolve_runner(self.execution, self.dataset.location, self.run.folder)
        return top_up(
            self.dataset, self.run.stage(TOPPED_UP).folder, execution, self.lease.folder, self.plan.seed
        )

    @cached_property
    def _lessons(self) -> Location:
        folder, answers = self.run.stage(LESSONS).folder, self.lease.folder / "answers"
        if not folder.exists():
            predict(self.run.start, self._training_set.location, answers, split="train", **self._scoring)
            with folder.staged() as draft:
                draft.make_folder()
                write_lessons(answers, self._training_set, draft)
        return folder
