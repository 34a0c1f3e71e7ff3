"""Which cut to try next, and which result to keep. Both follow from the results so far, so a run resumes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from howdah.lib.compression.options import CompressOptions
from howdah.lib.scoring import metrics

HALF, BETWEEN = 0.5, 0.7  # of every layer's channels; half leaves a quarter of the weights
PATIENCE = 2  # failures in a row: on a small validation set, one may be chance
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Candidate:
    name: str
    widths: list[int]
    bytes: int
    forward_flops: int
    milliseconds: float  # for one image on one thread
    accuracy: float  # on the validation split, like `recall`
    recall: dict[str, float]
    fault: str | None  # why it is not within the allowed drop


class Cut(NamedTuple):
    parent: int  # a place among the steps
    scale: float


def fault_of(before: metrics.Confusion, after: metrics.Confusion, options: CompressOptions) -> str | None:
    if (drop := 100 * (metrics.accuracy(before) - metrics.accuracy(after))) > options.max_drop + _ROUNDING:
        return f"accuracy falls by {drop:.1f} points"
    now = metrics.recall(after)
    drop, name = max((100 * (recall - now[name]), name) for name, recall in metrics.recall(before).items())
    return (
        f"the recall of {name!r} falls by {drop:.1f} points"
        if drop > options.class_drop + _ROUNDING
        else None
    )


def halves_on(steps: Sequence[Candidate]) -> bool:
    """`steps[0]` is quantised but not cut, and each later one has half the widths of the one before."""
    recent = steps[1:][-PATIENCE:]
    return len(recent) < PATIENCE or any(step.fault is None for step in recent)


def gentler_cut(steps: Sequence[Candidate]) -> Cut | None:
    """Between the last step that passed and the next, if that was tried."""
    parent = max((place for place, step in enumerate(steps) if step.fault is None), default=0)
    return Cut(parent, BETWEEN) if parent + 1 < len(steps) else None


def smallest(candidates: Sequence[Candidate]) -> Candidate:
    return min((each for each in candidates if each.fault is None), key=lambda each: each.bytes)
