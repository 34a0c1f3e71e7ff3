"""From the verdicts on blocks to the fate of each training image."""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from howdah.lib.arrays import Floats, Integers
from howdah.lib.datasets.numbering import names_of
from howdah.lib.screening.exchange import ClassVerdict, ScreenPlan
from howdah.lib.screening.fci import Mask
from howdah.lib.screening.passing import is_plain, passing
from howdah.lib.screening.quadtree import moments_at, thinned
from howdah.lib.screening.record import MOST_REFERENCE_BLOCKS
from howdah.lib.storage import Location

DROPPED_FILE = "dropped.jsonl"


@dataclass(frozen=True)
class Tally:
    """Arrays have a row for each training image."""

    kept: NDArray[np.uint8]  # a bit for each block that goes on; none in a dropped image
    surviving: Integers  # blocks that FCI left
    edged: Mask
    reference: Floats
    dropped_by_class: dict[str, int]
    spared: list[str]  # classes in which plain images are usual, so that none is dropped

    @classmethod
    def gathered(cls, plan: ScreenPlan) -> Self:
        rows, counts = plan.dataset.rows("train"), plan.dataset.class_counts["train"]
        kept = np.zeros((rows, plan.mask_bytes), np.uint8)
        surviving, edged = np.zeros(rows, np.int64), np.zeros(rows, bool)
        reference, dropped, spared = np.empty(0, np.uint64), {}, []
        for label in np.flatnonzero(counts).tolist():
            name, verdict = plan.dataset.classes[label], ClassVerdict.load(plan, label)
            surviving[verdict.numbers] = np.bitwise_count(verdict.survivors).sum(axis=1)
            edged[verdict.numbers] = verdict.peaks > plan.options.edge_threshold
            reference = thinned(np.concatenate([reference, verdict.reference]), MOST_REFERENCE_BLOCKS)
            passed = passing(surviving[verdict.numbers], verdict.peaks, plan.blocks, plan.options)
            kept[verdict.numbers[passed]] = verdict.survivors[passed]
            whole = passed & ~verdict.survivors.any(axis=1)  # as for a new image with no surviving block
            kept[verdict.numbers[whole]] = np.packbits(np.ones(plan.blocks, bool))
            if is_plain(verdict.peaks, plan.options):
                spared.append(name)
            if not passed.all():
                dropped[name] = int((~passed).sum())
        return cls(kept, surviving, edged, moments_at(reference), dropped, spared)

    @property
    def kept_blocks(self) -> int:
        return int(np.bitwise_count(self.kept).sum())

    @property
    def kept_whole(self) -> int:
        """The images that passed with no surviving block."""
        return int(np.count_nonzero(self.kept.any(axis=1) & (self.surviving == 0)))

    @property
    def dropped(self) -> Integers:
        return np.flatnonzero(~self.kept.any(axis=1))

    def write_dropped(self, plan: ScreenPlan, target: Location) -> None:
        with target.writing() as file:
            for number, name in zip(self.dropped, names_of(plan.dataset, self.dropped), strict=True):
                blocks = int(self.surviving[number])
                few = f"faint edges for its class, and only {blocks} of {plan.blocks} blocks survive"
                reason = few if self.edged[number] else "no edges: blank, dark or blurred"
                line = {"path": name.path, "class_name": name.class_name, "blocks": blocks, "reason": reason}
                file.write(json.dumps(line, ensure_ascii=False).encode() + b"\n")
