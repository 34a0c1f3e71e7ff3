"""Write a model's answers down."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow.compute as pc

from howdah.lib.scoring.predictions import PartWriter, Written, as_predictions, read_part
from howdah.lib.scoring.tally import Tally
from howdah.lib.scoring.verdicts import Verdicts
from howdah.lib.storage import Location


class PredictionPart:
    """One Parquet part in `folder`, and the tallies that the driver reports."""

    def __init__(self, classes: Sequence[str], folder: Location) -> None:
        self._classes, self._folder, self._tally = classes, folder, Tally()
        self._writer: PartWriter | None = None
        self._counts: Counter[str] = Counter()

    def record(self, verdicts: Verdicts) -> None:
        rows = as_predictions(verdicts, self._classes)
        self._writer = self._writer or PartWriter(rows.schema)
        self._writer.add(rows)
        self._tally.record(verdicts)
        if self._classes:
            names, counts = pc.value_counts(rows["class"].drop_null()).flatten()
            self._counts.update(dict(zip(names.to_pylist(), counts.to_pylist(), strict=True)))

    def finish(self) -> tuple[str, dict[str, Any]]:
        assert self._writer
        return self._writer.finish(self._folder), {**vars(self._tally), "counts": self._counts}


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
