"""Write a model's answers down."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from howdah.lib.scoring.predictions import PartWriter, Written, as_predictions, read_part
from howdah.lib.scoring.tally import Tally
from howdah.lib.scoring.verdicts import Verdicts
from howdah.lib.storage import Location


class PredictionCounts:
    """The tallies that the driver reports."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes, self._tally = classes, Tally()
        self._counts = np.zeros(len(classes), np.int64)

    def record(self, verdicts: Verdicts) -> None:
        self._tally.record(verdicts)
        if self._classes:
            best = verdicts.outputs.argmax(axis=1)[verdicts.answered]
            self._counts += np.bincount(best, minlength=len(self._classes))

    def to_json(self) -> dict[str, Any]:
        counts = zip(self._classes, self._counts.tolist(), strict=True)
        return {**vars(self._tally), "counts": {name: count for name, count in counts if count}}


class PredictionPart:
    """One Parquet part in `folder`, and its `PredictionCounts`."""

    def __init__(self, classes: Sequence[str], folder: Location) -> None:
        self._classes, self._folder, self._counts = classes, folder, PredictionCounts(classes)
        self._writer: PartWriter | None = None

    def record(self, verdicts: Verdicts) -> None:
        rows = as_predictions(verdicts, self._classes)
        self._writer = self._writer or PartWriter(rows.schema)
        self._writer.add(rows)
        self._counts.record(verdicts)

    def finish(self) -> tuple[str, dict[str, Any]]:
        assert self._writer
        return self._writer.finish(self._folder), self._counts.to_json()


def renumber(part: Written, folder: Location) -> str:
    """Store a copy of the part whose rows have their final numbers, and return its name."""
    batches = read_part(folder, part)
    if (first := next(batches, None)) is None:  # all its rows were empty
        return part.name
    writer = PartWriter(first.schema)
    writer.add(first)
    for rows in batches:
        writer.add(rows)
    return writer.finish(folder)
