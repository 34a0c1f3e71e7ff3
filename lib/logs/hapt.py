"""The layout of the HAPT data set: a file of `x y z` for each session, and labels by row number."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from howdah.lib.errors import HowdahError
from howdah.lib.logs.readings import UNLABELLED
from howdah.lib.storage import Location

RATE = 50.0
_SESSION = re.compile(r"acc_exp(\d+)_user(\d+)\..*", re.IGNORECASE)
Span = tuple[int, int, str]  # the first row and the last, from 1, and their activity


class Session(NamedTuple):
    experiment: int
    person: int


def session_of(name: str) -> Session | None:
    found = _SESSION.fullmatch(name)
    return Session(int(found[1]), int(found[2])) if found else None


class Key:
    """The labels of the sessions in one folder."""

    def __init__(self, folder: Location) -> None:
        self.labels = folder / "labels.txt"
        self.names = [folder / "activity_labels.txt", folder.parent / "activity_labels.txt"]

    @cached_property
    def spans(self) -> dict[Session, list[Span]]:
        spans: dict[Session, list[Span]] = {}
        if not self.labels.exists():
            return spans
        named = next(filter(Location.exists, self.names), None)
        rows = _rows(named, r"(\d+)[\s,;]+(.+)", "a number and a name") if named else []
        names = {int(number): name for number, name in rows}
        expected = "five whole numbers: experiment, person, activity, first row and last row"
        for row in _rows(self.labels, r"[\s,;]+".join([r"(\d+)"] * 5), expected):
            experiment, person, activity, first, last = map(int, row)
            span = first, last, names.get(activity, str(activity))
            spans.setdefault(Session(experiment, person), []).append(span)
        return spans


def labels_at(rows: np.ndarray, spans: Sequence[Span]) -> tuple[NDArray[np.int32], tuple[str, ...]]:
    """`rows` rise, and count from 0."""
    names = tuple(dict.fromkeys(name for _, _, name in spans))
    labels = np.full(len(rows), UNLABELLED, np.int32)
    for first, last, name in spans:
        labels[rows.searchsorted(first - 1) : rows.searchsorted(last)] = names.index(name)
    return labels, names


def _rows(file: Location, pattern: str, expected: str) -> list[tuple[str, ...]]:
    rows = []
    for number, line in enumerate(file.read().decode("utf-8-sig", errors="replace").splitlines(), 1):
        if found := re.fullmatch(pattern, line.strip()):
            rows.append(found.groups())
        elif line.strip():
            raise HowdahError(f"Line {number} of {file} is not {expected}; mend it.")
    return rows
