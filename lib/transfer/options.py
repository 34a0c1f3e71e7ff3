"""What a user may choose about fine-tuning a net for images."""

from dataclasses import dataclass

from howdah.lib.options import Options, option


@dataclass(frozen=True, kw_only=True)
class TuningOptions(Options):
    thaw: int = option(
        1,
        "With --from: how many of the net's last blocks are fine-tuned. 0 fits only the head; "
        "5 is all of a VGG or ResNet. Default: 1.",
        least=0,
    )
    rare: str = option(
        "top-up",
        "With --from: add rotated and noisy views of rare classes' training images. Default: top-up.",
        choices=("top-up", "leave"),
    )
