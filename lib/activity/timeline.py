"""A model's answers for windows, as rows of a timeline."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.arrays import Floats
from howdah.lib.scoring.verdicts import require_finite
from howdah.lib.tables.arrow import from_numpy, strings

ANSWER = np.dtype([("start", "<f8"), ("activity", "<i4"), ("confidence", "<f4")])


def answers_of(starts: np.ndarray, probabilities: Floats) -> np.ndarray:
    require_finite(probabilities)
    answers = np.empty(len(starts), ANSWER)
    answers["start"], answers["confidence"] = starts, probabilities.max(axis=1)
    answers["activity"] = probabilities.argmax(axis=1)
    return answers


def timeline_rows(
    person: str,
    sensor: str | None,
    answers: np.ndarray,
    classes: Sequence[str],
    preparation: WindowPreparation,
    merge: bool,
) -> pa.RecordBatch:
    """Merged rows have their windows' mean confidence."""
    starts, activities, confidences = answers["start"], answers["activity"], answers["confidence"]
    ends = starts + preparation.length / preparation.rate
    if merge:
        follows = (starts[1:] > starts[:-1]) & (starts[1:] < ends[:-1] + 1 / preparation.rate)
        firsts = np.append(0, np.flatnonzero(~follows | (activities[1:] != activities[:-1])) + 1)
        counts = np.diff(firsts, append=len(starts))
        confidences = (np.add.reduceat(confidences, firsts, dtype=np.float64) / counts).astype(np.float32)
        starts, ends, activities = starts[firsts], ends[firsts + counts - 1], activities[firsts]
    columns = {
        "person": pa.repeat(strings([person])[0], len(starts)),
        "start": from_numpy(starts),
        "end": from_numpy(ends),
        "activity": strings(classes).take(from_numpy(activities)),
        "confidence": from_numpy(confidences),
    }
    if sensor is not None:
        columns["sensor"] = pa.repeat(strings([sensor])[0], len(starts))
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
