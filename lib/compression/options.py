"""What a user may choose about compression."""

from dataclasses import dataclass

from howdah.lib.cpu import PRECISIONS
from howdah.lib.gpu import DEVICES
from howdah.lib.options import Options, option
from howdah.lib.pruning.widths import FAST_MULTIPLE


@dataclass(frozen=True, kw_only=True)
class CompressOptions(Options):
    max_drop: float = option(1.0, "The points of validation accuracy that may be lost.", least=0, most=100)
    max_class_drop: float | None = option(
        None,
        "The points that any class's recall may lose. Default: 3 × --max-drop, at least 5.",
        least=0,
        most=100,
    )
    prune_by: str = option("l1", "Which kernels go first.", choices=("l1", "mdcv"))
    rare: str = option("top-up", "Whether retraining tops up rare classes.", choices=("top-up", "leave"))
    multiple: int = option(
        FAST_MULTIPLE, "A narrowed layer's width is a multiple of this.", least=1, most=4096
    )
    distil: float = option(
        0.0, "The share of each label that the original's answer replaces.", least=0, most=1
    )

    @property
    def class_drop(self) -> float:
        return max(3 * self.max_drop, 5) if self.max_class_drop is None else self.max_class_drop


@dataclass(frozen=True, kw_only=True)
class RetrainOptions(Options):
    """Those of `TrainOptions` that apply after a cut."""

    epochs: float | None = option(
        None,
        "Of retraining after each cut. Default: 3, or up to 30 for a small set.",
        least=0.001,
        most=100_000,
    )
    batch: int | None = option(None, "Images in one step of one worker.", least=2, most=65_536)
    rate: float | None = option(
        None, "The peak learning rate. Default: a fifth of that of `train`.", least=0, most=100
    )
    steps_per_round: int | None = option(None, "Steps that each worker takes between updates.", least=1)
    augment: str | None = option(None, "As for `train`.", choices=("mirror", "shift", "none"))
    precision: str | None = option(None, "As for `train`.", choices=PRECISIONS)
    device: str | None = option(None, "As for `train`.", choices=DEVICES)
