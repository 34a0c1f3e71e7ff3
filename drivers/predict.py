"""`howdah predict`: a row for every input, as Parquet or CSV."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import pyarrow as pa

from howdah.drivers.scoring import Order, Scoring, publish, scoring, warn_of_unreadable
from howdah.drivers.submission import JobRequest, Pairs, run_job, runner_for_work
from howdah.lib.arrays import equal_ranges
from howdah.lib.scoring.predictions import Written, as_predictions, read_part, write_csv
from howdah.lib.scoring.tally import Tally
from howdah.lib.scoring.verdicts import Verdicts
from howdah.lib.scratch import drafted
from howdah.lib.storage import Location, Place
from howdah.mappers.predict import PredictionCounts

RENUMBERED_ROWS_PER_SECOND = 5e6


@dataclass(frozen=True)
class Predicted:
    predictions: str
    records: int  # rows with an answer
    skipped: int  # rows with an error
    counts: dict[str, int]  # by predicted class, the commonest first
    digest: str
    seconds: float


@dataclass(frozen=True)
class TablePredicted(Predicted):
    unseen: dict[str, int]  # by column, the cells of a category that the model does not know
    filled: dict[str, int]  # by column, a packed table's unreadable cells
    empty_rows: int


@dataclass(frozen=True)
class ActivityPredicted(Predicted):
    """`records` and `counts` are windows, and `skipped` the lines and samples that no window holds."""

    dropped: dict[str, int]  # those, by reason


@dataclass(frozen=True)
class Accelerated(Predicted):
    devices: dict[str, int]  # the images that each ran
    cycles: int | None  # for one image, like `operations`; only the RTL counts them
    operations: int
    multipliers: int


def predict(model: Place, data: Place, destination: Place, **options: Any) -> Predicted:
    """Write a new folder of Parquet parts, or one CSV file if `destination` ends in .csv.

    The options are those of `ScoringOptions` and `Execution`; for an int8 model `EngineOptions`; for a table
    `keep` and `ReadingOptions`; and for an accelerometer log `merge`, `LogOptions` and `ReadingOptions`.
    """
    started, target = time.monotonic(), Location.parse(destination)
    order = Order.parse(model, data, target, options)
    if order.kind == "activity":
        return _predict_activities(order, target, started)
    with scoring(order) as job:
        if order.wants_csv and (verdicts := job.verdicts_without_job()):
            output = _write_without_job(job, verdicts, target)
        else:
            output = job.run(job.PREDICT, "Predicting")
            _publish(job, _written(job, output), target)
    tally = Tally.joined((part for _, part in output), job.parts_count_from_one)
    counts = sum((Counter(part["counts"]) for _, part in output), Counter[str]())
    warn_of_unreadable(tally.skipped)
    tally.warn_of_table()
    result = Predicted(
        predictions=str(target),
        records=tally.inputs - tally.skipped.total,
        skipped=tally.skipped.total,
        counts=_commonest_first(counts),
        digest=job.model.digest,
        seconds=time.monotonic() - started,
    )
    if order.engine.given():
        from howdah.drivers.scoring_accelerated import work_done

        return Accelerated(**vars(result), **work_done(job, [part for _, part in output]))
    return result if job.model.kind == "images" else TablePredicted(**vars(result), **tally.of_table)


def _predict_activities(order: Order, target: Location, started: float) -> ActivityPredicted:
    from howdah.drivers.scoring_activity import scored_windows

    with scored_windows(order) as scored:
        counts = scored.write_timeline(target)
    return ActivityPredicted(
        predictions=str(target),
        records=counts.total(),
        skipped=scored.outcome.dropped.total,
        counts=_commonest_first(counts),
        digest=scored.model.digest,
        seconds=time.monotonic() - started,
        dropped=dict(scored.outcome.dropped.counts.most_common()),
    )


def _commonest_first(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda each: (-each[1], each[0])))


def _write_without_job(job: Scoring[Any, Any], verdicts: Iterator[Verdicts], target: Location) -> Pairs:
    """Straight to CSV. The result is that of a job with one part."""
    counts = PredictionCounts(job.model.classes)

    def rows(batch: Verdicts) -> pa.RecordBatch:
        counts.record(batch)
        return as_predictions(batch, job.model.classes, coded=True)

    _publish_csv(job, map(rows, verdicts), target)
    return [(None, counts.to_json())]


def _written(job: Scoring[Any, Any], output: Pairs) -> list[Written]:
    lengths = (part["inputs"] if job.parts_count_from_one else 0 for _, part in output)
    return list(map(Written, (name for name, _ in output), accumulate(lengths, initial=0)))


def _publish(job: Scoring[Any, Any], parts: Sequence[Written], target: Location) -> None:
    if job.order.wants_csv:
        _publish_csv(job, (rows for part in parts for rows in read_part(job.work, part)), target)
    else:
        renamed = dict(_renumber(job, [part for part in parts if part.rows_before]))
        publish([job.work / renamed.get(part.name, part.name) for part in parts], target)


def _publish_csv(job: Scoring[Any, Any], batches: Iterable[pa.RecordBatch], target: Location) -> None:
    with drafted(target) as draft, draft.writing() as file:
        write_csv(batches, file, keeps_numbers=job.model.kind != "images")


def _renumber(job: Scoring[Any, Any], parts: Sequence[Written]) -> Pairs:
    """Rewriting the answers costs far less than reading the table once more, only to count its rows."""
    from howdah.jobs.renumber import RenumberJob

    if not parts:
        return []
    seconds = parts[-1].rows_before / RENUMBERED_ROWS_PER_SECOND
    shares = equal_ranges(len(parts), min(len(parts), job.tasks_for(seconds)))
    request = JobRequest(
        RenumberJob, {"work": str(job.work)}, [parts[each.start : each.stop] for each in shares]
    )
    return run_job(request, runner_for_work(job.order.execution, seconds, job.work), job.work)
