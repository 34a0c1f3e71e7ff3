"""`howdah predict`: a row for every input, as Parquet or CSV."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from howdah.drivers.scoring import publish, scoring, warn_of_unreadable
from howdah.jobs.predict import PredictJob
from howdah.lib.scoring.predictions import write_csv
from howdah.lib.scoring.verdicts import Skipped
from howdah.lib.scratch import drafted
from howdah.lib.storage import Location, Place


@dataclass(frozen=True)
class Predicted:
    predictions: str
    records: int  # rows with a class
    skipped: int  # rows with an error
    counts: dict[str, int]  # by predicted class, the commonest first
    digest: str
    seconds: float


def predict(model: Place, data: Place, destination: Place, **options: Any) -> Predicted:
    """Write a new folder of Parquet parts, or one CSV file if `destination` ends in .csv.

    The options are `split` and those of `Execution`.
    """
    started = time.monotonic()
    target = Location.parse(destination)
    with scoring(Location.parse(model), Location.parse(data), options, destination=target) as job:
        tallies = dict(job.run(PredictJob, "Predicting"))
        _publish([job.work / name for name in tallies], target, len(job.model.classes))
    counts = sum((Counter(tally["counts"]) for tally in tallies.values()), Counter[str]())
    skipped = Skipped.joined(tally["skipped"] for tally in tallies.values())
    warn_of_unreadable(skipped)
    return Predicted(
        predictions=str(target),
        records=counts.total(),
        skipped=skipped.total,
        counts=dict(sorted(counts.items(), key=lambda each: (-each[1], each[0]))),
        digest=job.model.digest,
        seconds=time.monotonic() - started,
    )


def _publish(parts: Sequence[Location], target: Location, classes: int) -> None:
    if target.name.lower().endswith(".csv"):
        with drafted(target) as draft, draft.writing() as file:
            write_csv(parts, classes, file)
    else:
        publish(parts, target)
