"""What a user may choose about training and pre-training on windows."""

from dataclasses import asdict, dataclass

from howdah.lib.activity.pack_options import WindowOptions
from howdah.lib.activity.preparation import FEATURES
from howdah.lib.dense.options import NetOptions
from howdah.lib.logs.options import LogOptions
from howdah.lib.options import Options, option
from howdah.lib.tables.options import ReadingOptions


@dataclass(frozen=True, kw_only=True)
class ActivityOptions(WindowOptions, LogOptions, ReadingOptions):
    """All that shapes the packing of a raw log."""

    def parts(self) -> tuple[WindowOptions, LogOptions, ReadingOptions]:
        given = asdict(self)
        return WindowOptions.take_from(given), LogOptions.take_from(given), ReadingOptions.take_from(given)


@dataclass(frozen=True, kw_only=True)
class ActivityNetOptions(NetOptions):
    features: str | None = option(
        None, "What the net is told of a window. Default: motion.", choices=FEATURES
    )


@dataclass(frozen=True, kw_only=True)
class PretrainOptions(Options):
    noise: float = option(0.25, "The share of a layer's inputs that is hidden from it.", least=0, most=0.9)
    least_gain: float = option(
        0.005, "A layer has converged when a round lowers its loss by less than this share.", least=0, most=1
    )
    most_rounds: int = option(50, "The rounds after which a layer stops anyway.", least=1, most=100_000)
    batch: int = option(100, "Windows in one step of one worker.", least=2, most=65_536)
    steps_per_round: int = option(100, "Steps that each worker takes between averages.", least=1)
    rate: float = option(0.003, "The first round's learning rate.", least=0, most=100)
