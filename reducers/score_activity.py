"""Score one person's windows, and write the answers down or compare them with the labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from howdah.lib.activity.blocks import BlockWriter
from howdah.lib.activity.gathering import PersonCutter
from howdah.lib.activity.model import ActivityModel
from howdah.lib.activity.timeline import ANSWER, answers_of
from howdah.lib.logs.readings import UNLABELLED


class Scored(NamedTuple):
    sensor: str
    answers: np.ndarray  # of `ANSWER`
    labels: np.ndarray


def score_log(cutter: PersonCutter, model: ActivityModel) -> Iterator[Scored]:
    for sensor, cut in cutter.cuts():
        yield Scored(sensor, answers_of(cut.starts, model.probabilities(cut.samples)), cut.labels)


def gather_scored(windows: Iterable[list[Any]]) -> Iterator[Scored]:
    """From the (sensor, start, activity, confidence, label) of a packed set's windows, in any order."""
    by_sensor = defaultdict(list)
    for sensor, *window in sorted(windows):
        by_sensor[sensor].append(window)
    for sensor, own in by_sensor.items():
        answers = np.array([tuple(each[:3]) for each in own], ANSWER)
        yield Scored(sensor, answers, np.array([each[3] for each in own]))


def write_answers(scored: Iterable[Scored], writer: BlockWriter) -> dict[str, Any]:
    """A block for each sensor. Memory holds 16 bytes for each of the person's windows."""
    by_sensor = defaultdict(list)
    for sensor, answers, _ in scored:
        by_sensor[sensor].append(answers)
    return {"blocks": [(sensor, writer.add([_in_order(own)])) for sensor, own in by_sensor.items()]}


def _in_order(batches: list[np.ndarray]) -> np.ndarray:
    """Each batch is in order already, but a long log may have come newest first."""
    return np.concatenate(sorted(batches, key=lambda answers: answers["start"][0]))


def compare(scored: Iterable[Scored], names: Sequence[str], classes: Sequence[str]) -> dict[str, Any]:
    """`names` are those of the labels, and `classes` those of the answers."""
    confusion, unlabelled = defaultdict[str, Counter[str]](Counter), 0
    for _, answers, labels in scored:
        pairs = Counter(zip(labels.tolist(), answers["activity"].tolist(), strict=True))
        for (label, answer), count in pairs.items():
            if label == UNLABELLED:
                unlabelled += count
            else:
                confusion[names[label]][classes[answer]] += count
    return {"confusion": confusion, "unlabelled": unlabelled}
