"""What a user may choose about pruning."""

from dataclasses import dataclass

from howdah.lib.errors import HowdahError
from howdah.lib.options import Options, option
from howdah.lib.pruning.widths import FAST_MULTIPLE


@dataclass(frozen=True, kw_only=True)
class PruneOptions(Options):
    prune: float | None = option(
        None,
        "Remove kernels until this fraction of the net's forward FLOPs is gone. "
        "The default epochs grow by the same fraction.",
        least=0.01,
        most=0.99,
    )
    prune_by: str | None = option(
        None, "Which kernels go first. Default: mdcv.", choices=("mdcv", "l1", "random")
    )
    alpha: float | None = option(
        None,
        "Instead of --prune: remove the kernels whose MDCV distance is below this. "
        "One that is unlike all others lies at 1.",
        least=0.01,
        most=10,
    )

    @property
    def has_amount(self) -> bool:
        return bool(self.prune or self.alpha)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.prune and self.alpha:
            raise HowdahError("--prune and --alpha both say how much to prune; give one of them.")
        if self.alpha and self.prune_by not in (None, "mdcv"):
            raise HowdahError(f"--alpha is an MDCV distance; with --prune-by {self.prune_by}, give --prune.")
        if self.has_amount:
            object.__setattr__(self, "prune_by", self.prune_by or "mdcv")
        elif self.prune_by:
            raise HowdahError("--prune-by does not say how much to prune; add --prune, such as --prune 0.3.")


@dataclass(frozen=True, kw_only=True)
class PruneJobOptions(PruneOptions):
    seed: int = option(0, "For random.", least=0)
    multiple: int = option(FAST_MULTIPLE, "A narrowed layer's width is a multiple of this.", least=1)
    destination: str | None = option(None, "The new model file, when the job runs alone.")
    scale: float | None = option(
        None, "Instead of prune: the share of every layer to keep.", least=0.01, most=1
    )

    @property
    def has_amount(self) -> bool:
        return bool(self.scale) or super().has_amount
