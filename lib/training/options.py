"""What a user may choose about training."""

from dataclasses import dataclass

from howdah.lib.cpu import PRECISIONS
from howdah.lib.errors import HowdahError
from howdah.lib.gpu import DEVICES
from howdah.lib.nets.catalogue import NETS, names_own_net
from howdah.lib.options import Options, option


@dataclass(frozen=True, kw_only=True)
class StepOptions(Options):
    """For every kind of data."""

    epochs: float | None = option(
        None,
        "Passes over the training data. Default: chosen from its size; 7 for many images.",
        least=0.001,
        most=100_000,
    )
    batch: int | None = option(None, "Images or rows in one step of one worker.", least=2, most=65_536)
    rate: float | None = option(None, "The peak learning rate.", least=0, most=100)
    steps_per_round: int | None = option(
        None, "Steps that each worker takes between updates. 1 is the published method.", least=1
    )
    outer_momentum: float | None = option(
        None, "Nesterov momentum on the workers' mean update.", least=0, most=0.99
    )
    law: str = option(
        "class",
        "Ignore a sample whose loss is far from its class's or its batch's. With off, "
        "workers too are dropped only when not finite. Default: class.",
        choices=("class", "batch", "off"),
    )
    tolerance: float | None = option(
        None, "How far that is, as a loss. Default: ln(classes), at least 2.3.", least=0.01, most=1000
    )


@dataclass(frozen=True, kw_only=True)
class TrainOptions(StepOptions):
    """For images."""

    net: str = option(
        "fast",
        f"{', '.join(NETS)}, or package.module:function for a torch.nn.Module of your own. "
        "Default: fast, which suits itself to the image size.",
    )
    optimizer: str | None = option(
        None,
        "Each worker's optimiser. Default: muon, unless a net of your own does not suit it.",
        choices=("muon", "sgd"),
    )
    augment: str | None = option(
        None,
        "Shift images, or shift and mirror them. Default: mirror, unless a class faces one way.",
        choices=("mirror", "shift", "none"),
    )
    precision: str | None = option(
        None, "Of the products. Default: bfloat16 where the processor has it.", choices=PRECISIONS
    )
    device: str | None = option(
        None, "What trains. Default: cuda where a task would have a GPU, otherwise cpu.", choices=DEVICES
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.net in NETS:
            object.__setattr__(self, "optimizer", self.optimizer or "muon")
        elif not names_own_net(self.net) or ".py:" in self.net:
            raise HowdahError(
                f"--net must be one of {', '.join(NETS)}, or package.module:function (such as nets:make for "
                f"the function make in ./nets.py), not {self.net!r}."
            )


@dataclass(frozen=True, kw_only=True)
class StartOptions(Options):
    from_: str | None = option(
        None,
        "A model or run to fine-tune. For images, also published weights: a file, or a name on the "
        "Hugging Face hub such as timm/vgg16.tv_in1k. For a log, what `howdah pretrain` made.",
    )

    def __post_init__(self) -> None:
        if self.from_ is not None:
            object.__setattr__(self, "from_", str(self.from_))  # Python callers may give a path
        super().__post_init__()
