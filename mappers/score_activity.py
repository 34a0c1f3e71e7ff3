"""Score the windows of a packed set."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from howdah.lib.activity.dataset import ActivityDataset, load_windows
from howdah.lib.activity.model import ActivityModel
from howdah.lib.activity.timeline import answers_of
from howdah.lib.datasets.manifest import Shard


def score_shard(
    dataset: ActivityDataset, shard: Shard, model: ActivityModel, activities: Sequence[str]
) -> Iterator[tuple[str, list[Any]]]:
    """Person → (sensor, start, activity, confidence, label), for the windows of `activities`, or for all."""
    windows, wanted = load_windows(dataset, shard), {name.casefold() for name in activities}
    labels = [label for label, name in enumerate(dataset.classes) if name.casefold() in wanted]
    rows = np.flatnonzero(np.isin(windows.labels, labels) | (not wanted))
    answers = answers_of(windows.starts[rows], model.probabilities(windows.samples[rows]))
    assert windows.sensors
    for row, answer in zip(rows.tolist(), answers.tolist(), strict=True):
        yield windows.people[row], [windows.sensors[row], *answer, int(windows.labels[row])]
