"""Scoring an accelerometer log, or packed windows, with a model of activities."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa

from howdah.drivers.by_person import (
    BYTES_A_SECOND,
    Outcome,
    bundles_of,
    log_settings,
    open_log,
    require_activities,
    run_by_person,
)
from howdah.drivers.scoring import Order, publish, reachable_model, work_folder
from howdah.drivers.submission import runner_for_work
from howdah.jobs.base import HowdahJob
from howdah.jobs.score_activity import ScoreLogJob
from howdah.jobs.score_windows import ScoreWindowsJob
from howdah.lib.activity.dataset import ActivityDataset
from howdah.lib.activity.gathering import spellings
from howdah.lib.activity.model import ActivityModel
from howdah.lib.activity.packing import window_bytes
from howdah.lib.activity.timeline import timeline_rows
from howdah.lib.datasets.manifest import is_dataset
from howdah.lib.errors import HowdahError
from howdah.lib.scoring import metrics
from howdah.lib.scoring.predictions import PartWriter, write_csv
from howdah.lib.scoring.splits import choose_split, no_such_split
from howdah.lib.scratch import drafted
from howdah.lib.storage import Location

FLOPS_PER_SECOND = 1e10  # roughly, for these small nets on one core
BYTES_A_LINE = 50


@dataclass(frozen=True)
class _Inputs:
    job: type[HowdahJob]
    settings: dict[str, Any]
    pieces: list[Any]
    size: int  # bytes
    windows: float  # roughly
    split: str | None = None


@dataclass(frozen=True)
class ScoredWindows:
    order: Order
    model: ActivityModel
    split: str | None
    outcome: Outcome
    work: Location

    def confusion(self) -> tuple[dict[str, dict[str, int]], int]:
        """With labels spelt as the model's classes, whatever their case; and the windows that have none."""
        names = self.outcome.names | spellings(self.model.classes)
        people = self.outcome.people
        rows = (row for each in people for row in each["confusion"].items())
        confusion = metrics.added({names.get(name.casefold(), name): row} for name, row in rows)
        unlabelled = sum(each["unlabelled"] for each in people)
        if unlabelled and not confusion:
            raise HowdahError(
                f"No window of {self.order.data} has a label to score against; name the labels' column "
                "with --activity-column, or use `howdah predict`."
            )
        self._require_windows(bool(confusion))
        return confusion, unlabelled

    def write_timeline(self, target: Location) -> Counter[str]:
        """Returns the windows of each activity."""
        self._require_windows(self.outcome.has_answers)
        counts = Counter[str]()
        batches = self._timeline(counts)
        if self.order.wants_csv:
            with drafted(target) as draft, draft.writing() as file:
                write_csv(batches, file, keeps_numbers=True)
        else:
            writer = PartWriter((first := next(batches)).schema)
            for rows in chain([first], batches):
                writer.add(rows)
            publish([self.work / writer.finish(self.work)], target)
        return counts

    def _timeline(self, counts: Counter[str]) -> Iterator[pa.RecordBatch]:
        classes, preparation = self.model.classes, self.model.preparation
        for person, sensor, answers in self.outcome.timeline(self.work):
            counts.update(classes[each] for each in answers["activity"].tolist())
            yield timeline_rows(person, sensor, answers, classes, preparation, self.order.timeline.merge)

    def _require_windows(self, has_any: bool) -> None:
        if not has_any:
            raise self.outcome.no_windows(self.order.data, self.model.preparation, "give longer recordings")
        self.outcome.report()


@contextmanager
def scored_windows(order: Order) -> Iterator[ScoredWindows]:
    model, data = ActivityModel.load(order.model_file), order.data
    _check(order)
    cutting = {"with_labels": order.destination is None, "activities": order.choice.activities}
    inputs = _packed(order, model, cutting) if is_dataset(data) else _raw(order, model, cutting)
    seconds = inputs.size / BYTES_A_SECOND + inputs.windows * model.forward_flops / FLOPS_PER_SECOND
    execution = runner_for_work(order.execution, seconds, *order.places)
    with work_folder(execution, order.destination) as work:
        settings = inputs.settings | {"model": str(reachable_model(order, work))}
        outcome = run_by_person(inputs.job, settings, inputs.pieces, inputs.size, execution, work, "Scoring")
        if inputs.job is ScoreLogJob:
            require_activities(order.choice.activities, outcome.names.values(), data)
        yield ScoredWindows(order, model, inputs.split, outcome, work)


def _check(order: Order) -> None:
    if given := [flag for flag in order.chosen.given() if flag != "--split"] + order.keeping.given():
        raise HowdahError(f"{given[0]} is not for a model of activities; leave it out.")
    order.data.require()
    if order.destination and order.destination.is_within(order.data) and not is_dataset(order.data):
        raise HowdahError(f"{order.destination} would lie among the logs; name a place outside them.")


def _raw(order: Order, model: ActivityModel, cutting: dict[str, Any]) -> _Inputs:
    if order.chosen.split:
        raise no_such_split(order.data, order.chosen.split)
    source = open_log(order.data, order.log, order.reading)
    settings, parts = log_settings(source, model.preparation, **cutting), bundles_of(source)
    windows = source.size / BYTES_A_LINE / model.preparation.length
    return _Inputs(ScoreLogJob, settings, parts, source.size, windows)


def _packed(order: Order, model: ActivityModel, cutting: dict[str, Any]) -> _Inputs:
    dataset, data = ActivityDataset.open(order.data), order.data
    order.log.refuse_for_packed(data)
    order.reading.refuse_for_packed(data)
    if dataset.preparation != model.preparation:
        raise HowdahError(
            f"{data} has windows of {dataset.preparation}, but the model takes {model.preparation}; "
            "give the original logs."
        )
    if cutting["with_labels"] and not dataset.classes:
        raise HowdahError(f"{data} has no labels to score against; use `howdah predict`.")
    split = choose_split(data, dataset.splits, order.chosen.split, cutting["with_labels"], "windows")
    if split and split not in dataset.splits:
        raise no_such_split(data, split)
    if split:
        present = [
            name for name, count in zip(dataset.classes, dataset.class_counts[split], strict=True) if count
        ]
        require_activities(order.choice.activities, present, data / split)
    shards = [shard for name, own in dataset.splits.items() if split in (None, name) for shard in own]
    windows, settings = sum(shard.rows for shard in shards), {"data": str(data), "cutting": cutting}
    return _Inputs(
        ScoreWindowsJob, settings, shards, windows * window_bytes(model.preparation), windows, split
    )
