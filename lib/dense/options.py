"""What a user may choose about a dense net, and the net that a table gets otherwise."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from math import log2
from typing import TYPE_CHECKING

from howdah.lib.dense.net import ACTIVATIONS, DenseNet
from howdah.lib.errors import HowdahError
from howdah.lib.options import Options, option

if TYPE_CHECKING:
    from howdah.lib.tables.dataset import TableDataset

NO_LAYERS = "none"
LEAST_WIDTH, MOST_WIDTH = 32, 128  # of the default first layer
MOST_LAYERS, MOST_WEIGHTS = 100, 100_000_000
_WIDTHS = re.compile(r"[1-9][0-9]{0,8}(,[1-9][0-9]{0,8})*")


@dataclass(frozen=True, kw_only=True)
class NetOptions(Options):
    hidden: str | None = option(
        None, f"The hidden layers' widths, such as 64,32, or {NO_LAYERS}. Default: two that suit the data."
    )
    activation: str = option("relu", "Of the hidden layers. Default: relu.", choices=ACTIVATIONS)

    def __post_init__(self) -> None:
        given: object = self.hidden  # Python callers may give numbers
        if given is not None:
            object.__setattr__(self, "hidden", _checked(given))
        super().__post_init__()

    @property
    def widths(self) -> tuple[int, ...] | None:
        return None if self.hidden is None else parsed_widths(self.hidden)


def choose_net(options: NetOptions, dataset: "TableDataset") -> DenseNet:
    preparation, hidden = dataset.preparation, options.widths
    outputs = len(preparation.classes) or 1
    if hidden is None:
        hidden = default_hidden(dataset.rows("train"), outputs)
    return require_size(DenseNet((preparation.width, *hidden, outputs), options.activation))


def require_size(net: DenseNet) -> DenseNet:
    if net.size > MOST_WEIGHTS:
        raise HowdahError(
            f"The net would have {net.size:,} weights, and the limit is {MOST_WEIGHTS:,}; "
            "give narrower layers with --hidden."
        )
    return net


def default_hidden(rows: int, outputs: int = 1) -> tuple[int, ...]:
    """The power of two that is nearest to 2 ∛rows, or to twice the classes; and half of it."""
    width = min(max(2 ** round(1 + log2(max(rows ** (1 / 3), outputs))), LEAST_WIDTH), MOST_WIDTH)
    return width, width // 2


def spelt_widths(widths: Iterable[object]) -> str:
    """As `--hidden` takes them."""
    return ",".join(map(str, widths)) or NO_LAYERS


def parsed_widths(spelt: str) -> tuple[int, ...]:
    return () if spelt == NO_LAYERS else tuple(map(int, spelt.split(",")))


def _checked(given: object) -> str:
    parts = given if isinstance(given, list | tuple) else str(given).split(",")
    text = spelt_widths(str(part).strip() for part in parts)
    if not str(given) or not (text == NO_LAYERS or _WIDTHS.fullmatch(text)):
        raise HowdahError(f"--hidden must be widths such as 64,32, or {NO_LAYERS}, not {given!r}.")
    if len(parts) > MOST_LAYERS:
        raise HowdahError(f"--hidden names {len(parts):,} layers, and the limit is {MOST_LAYERS}.")
    return text
