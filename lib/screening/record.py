"""What a screened data set, and a model trained on one, record of the screening."""

import base64
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.options import option
from howdah.lib.screening.options import BlockOptions

MOST_REFERENCE_BLOCKS = 16_384


@dataclass(frozen=True, kw_only=True)
class Screening(BlockOptions):
    reference: str = option(
        "", "Surviving training blocks: little-endian float32 (mean, deviation), in Base64."
    )

    @classmethod
    def of(cls, options: BlockOptions, reference: Floats) -> Self:
        shared = {each.name: getattr(options, each.name) for each in fields(BlockOptions)}
        return cls(**shared, reference=base64.b64encode(reference.astype("<f4").tobytes()).decode())

    def reference_blocks(self) -> Floats:
        return np.frombuffer(base64.b64decode(self.reference, validate=True), "<f4").reshape(-1, 2)

    def is_sound_for(self, images: ImagePreparation) -> bool:
        blocks = self.reference_blocks()
        is_usable = len(blocks) <= MOST_REFERENCE_BLOCKS and bool(np.isfinite(blocks).all())
        return is_usable and self.output != "images" and self.fits(images)
