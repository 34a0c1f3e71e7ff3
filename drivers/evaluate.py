"""`howdah evaluate`: how often a model is right, or by how much it is wrong."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from howdah.drivers.scoring import Order, Scoring, scoring
from howdah.lib.errors import HowdahError
from howdah.lib.progress import log
from howdah.lib.scoring import metrics
from howdah.lib.scoring.metrics import Residuals
from howdah.lib.scoring.tally import Tally
from howdah.lib.storage import Location, Place
from howdah.lib.wording import some_classes

Fields = dict[str, Any]

LEAST_TO_EXPECT = 5  # records of a class, before it is odd that none was given it


@dataclass(frozen=True)
class Scored:
    records: int
    skipped: int
    split: str | None  # None for the whole of an unsplit source
    digest: str
    seconds: float


@dataclass(frozen=True)
class ClassesScored(Scored):
    accuracy: float
    macro_f1: float
    recall: dict[str, float]
    confusion: dict[str, dict[str, int]]  # by true class, then predicted class; zeros are left out
    unknown_classes: tuple[str, ...]  # those that the model lacks: their inputs count as wrong


@dataclass(frozen=True)
class Evaluation(ClassesScored):
    skipped_files: dict[str, str]  # the first 100 paths, each with its reason


@dataclass(frozen=True)
class ActivityEvaluation(ClassesScored):
    """`records` are windows, and `skipped` the lines and samples that no window holds."""

    dropped: dict[str, int]  # those, by reason
    unlabelled: int  # windows


@dataclass(frozen=True)
class RowsScored(Scored):
    without_target: int  # of `skipped`
    skipped_rows: dict[int, str]  # the first 100 that could not be read, each with its reason
    unseen: dict[str, int]  # by column, the cells of a category that the model does not know
    filled: dict[str, int]  # by column, a packed table's unreadable cells
    empty_rows: int


@dataclass(frozen=True)
class TableEvaluation(RowsScored, ClassesScored):
    pass


@dataclass(frozen=True)
class RegressionEvaluation(RowsScored):
    rmse: float  # in the target's units, like `mae`
    mae: float
    r2: float | None  # None if the target is constant


def evaluate(
    model: Place, data: Place, **options: Any
) -> Evaluation | TableEvaluation | RegressionEvaluation | ActivityEvaluation:
    """Score a model file or a run on labelled images, a table or accelerometer logs.

    The options are those of `ScoringOptions` and `Execution`; for a raw table or log `ReadingOptions`; and
    for a log `activities` and `LogOptions`.
    """
    started, order = time.monotonic(), Order.parse(model, data, None, options)
    if order.kind == "activity":
        return _evaluate_activities(order, started)
    with scoring(order) as job:
        parts = [part for _, part in job.run(job.EVALUATE, "Evaluating")]
    tally = Tally.joined(parts, job.parts_count_from_one)
    confusion = metrics.added(part["confusion"] for part in parts)
    residuals = reduce(Residuals.plus, (Residuals(*part["residuals"]) for part in parts), Residuals())
    records = metrics.records(confusion) + residuals.rows
    _report_skipped(job, tally, records)
    fields: Fields = {
        "records": records,
        "skipped": tally.inputs - records,
        "split": job.inputs.split,
        "digest": job.model.digest,
        "seconds": time.monotonic() - started,
    }
    named = {place: reason for place, reason in tally.skipped.named}  # noqa: C416
    if job.model.kind == "images":
        return Evaluation(
            **fields, **_class_scores(job.model.classes, confusion, job.UNIT), skipped_files=named
        )
    without_target = tally.inputs - records - tally.skipped.total
    fields |= {"without_target": without_target, "skipped_rows": named} | tally.of_table
    if job.model.classes:
        _require_known_class(order.data, job.model.classes, confusion)
        return TableEvaluation(**fields, **_class_scores(job.model.classes, confusion, job.UNIT))
    return RegressionEvaluation(**fields, rmse=residuals.rmse, mae=residuals.mae, r2=residuals.r2)


def _evaluate_activities(order: Order, started: float) -> ActivityEvaluation:
    from howdah.drivers.scoring_activity import scored_windows

    with scored_windows(order) as scored:
        confusion, unlabelled = scored.confusion()
    _require_known_class(order.data, scored.model.classes, confusion)
    return ActivityEvaluation(
        records=metrics.records(confusion),
        skipped=scored.outcome.dropped.total,
        split=scored.split,
        digest=scored.model.digest,
        seconds=time.monotonic() - started,
        dropped=dict(scored.outcome.dropped.counts.most_common()),
        unlabelled=unlabelled,
        **_class_scores(scored.model.classes, confusion, "windows"),
    )


def _report_skipped(job: Scoring[Any, Any], tally: Tally, records: int) -> None:
    data = job.order.data
    if not records and tally.skipped.total:
        raise HowdahError(f"No labelled {job.UNIT[:-1]} in {data} can be read; check {tally.skipped}.")
    if not records:
        raise HowdahError(f"No row of {data} has a target to score against; use `howdah predict`.")
    if tally.skipped.total:
        log.warning("Skipped %s.", tally.skipped)
    tally.warn_of_table()


def _require_known_class(data: Location, classes: Sequence[str], confusion: metrics.Confusion) -> None:
    if confusion.keys().isdisjoint(classes):
        raise HowdahError(
            f"{data} has {some_classes(list(confusion))}, but the model knows only "
            f"{some_classes(classes)}; spell them as it does, or use `howdah predict`."
        )


def _class_scores(classes: Sequence[str], confusion: dict[str, dict[str, int]], unit: str) -> Fields:
    if unknown := tuple(sorted(confusion.keys() - set(classes))):
        log.warning("The model lacks %s, whose %s all count as wrong.", some_classes(unknown), unit)
    answered = {name for row in confusion.values() for name in row}
    common = {name for name, row in confusion.items() if sum(row.values()) >= LEAST_TO_EXPECT}
    if ignored := sorted(common - answered - set(unknown)):
        log.warning("The model never answers with %s, so its accuracy flatters it.", some_classes(ignored))
    return {
        "accuracy": metrics.accuracy(confusion),
        "macro_f1": metrics.macro_f1(confusion),
        "recall": metrics.recall(confusion),
        "confusion": confusion,
        "unknown_classes": unknown,
    }
