"""What a user may choose about screening."""

from dataclasses import asdict, dataclass, replace
from math import ceil
from typing import Any, Self

from howdah.lib.errors import HowdahError
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.options import Options, option

BLOCKS_ALONG_A_SIDE = 8
LEAST_DEFAULT_BLOCK = 8
SUPPORT_SHARE = 0.05  # more than a class's blurred frames can give each other
PASSING_SHARE = 0.04
MOST_PAIRS = 100_000_000


@dataclass(frozen=True, kw_only=True)
class BlockOptions(Options):
    """All that it takes to treat a new image as the training images were treated."""

    output: str = option(
        "images",
        "What the net is given: the images that pass, or their surviving blocks in place (masked), "
        "one by one (tiles), or as edge maps.",
        choices=("images", "masked", "tiles", "edges"),
    )
    epsilon: float = option(0.8, "The FCI at which two blocks support each other.", least=1e-6, most=1)
    block: int | None = option(
        None, "Side of a block in pixels. Default: an eighth of the image's, and at least 8.", least=2
    )
    edge_threshold: float = option(
        3.0,
        "The weakest edge, in grey levels a pixel. An image with one twice as strong always passes.",
        least=0,
        most=255,
    )
    shading: int = option(
        4, "Radius of the local mean that is taken off before edges are found; 0 for none.", least=0, most=32
    )
    denoiser: str = option(
        "exponential",
        "The weights of non-local means; cosine as published.",
        choices=("exponential", "cosine"),
    )
    length_weight: float = option(
        1.0, "How much the denoiser minds brightness, besides direction.", least=0, most=1000
    )

    @property
    def side(self) -> int:
        assert self.block, "the options are not settled"
        return self.block

    def blocks_in(self, images: ImagePreparation) -> int:
        return ceil(images.height / self.side) * ceil(images.width / self.side)

    def rows_from(self, images: ImagePreparation) -> ImagePreparation:
        """The shape of what the net is given."""
        if self.output == "tiles":
            return replace(images, height=self.side, width=self.side)
        return replace(images, channels=1) if self.output == "edges" else images

    def fits(self, images: ImagePreparation) -> bool:
        return self.block is not None and self.block <= min(images.height, images.width)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, kw_only=True)
class ScreenOptions(BlockOptions):
    support: int | None = option(
        None,
        "How many other blocks of its class must reach epsilon with a block. "
        f"Default: {SUPPORT_SHARE:.0%} of those that have an edge.",
        least=1,
        most=2**40,
    )
    least_blocks: int | None = option(
        None,
        f"Surviving blocks with which even a faint image passes. Default: {PASSING_SHARE:.0%} of its blocks.",
        least=1,
    )
    pairs: bool = option(
        False, f"Also write every pair of blocks that reaches epsilon, out of at most {MOST_PAIRS:,}."
    )

    def settled_for(self, images: ImagePreparation) -> Self:
        """With the side of a block filled in."""
        side = min(images.height, images.width)
        block = self.block or min(side, max(LEAST_DEFAULT_BLOCK, ceil(side / BLOCKS_ALONG_A_SIDE)))
        if not 2 <= block <= side:
            raise HowdahError(f"--block must be from 2 to the side of the images, which are {images}.")
        sized = replace(self, block=block)
        blocks = sized.blocks_in(images)
        if self.least_among(blocks) > blocks:
            raise HowdahError(f"An image has only {blocks:,} blocks; lower --least-blocks or --block.")
        return sized

    def least_among(self, blocks: int) -> int:
        return self.least_blocks or ceil(PASSING_SHARE * blocks)

    def support_among(self, edged_blocks: int) -> int:
        return self.support or max(1, int(SUPPORT_SHARE * edged_blocks))
