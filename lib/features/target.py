"""The part of a net that a layer's output needs, and how its channels are shared out. Needs no PyTorch."""

from dataclasses import dataclass
from math import prod
from typing import Self

from howdah.lib.arrays import equal_ranges
from howdah.lib.errors import HowdahError
from howdah.lib.features.options import FeatureOptions
from howdah.lib.nets.architecture import INPUT, Architecture, Shape
from howdah.lib.nets.model import Model
from howdah.lib.scoring.batching import batch_size, most_tiles
from howdah.lib.wording import some_of

LEAST_BATCH = 4  # one large image has too few tiles in the last layers to pay for reading their kernels
MOST_ROW_VALUES = 1 << 27
MOST_NAMES_SHOWN = 200


@dataclass(frozen=True)
class Target:
    net: Architecture  # it ends at the layer
    pool: str | None
    groups: list[range]  # of the layer's channels
    shape: Shape  # of one row; for a stack of tiles, of the largest
    is_stack: bool

    @classmethod
    def of(cls, model: Model, options: FeatureOptions) -> Self:
        name = default_layer(model.architecture) if options.layer is None else options.layer
        names = [layer.name for layer in model.architecture.layers]
        if name not in names:
            raise HowdahError(
                f"The model has no layer {name!r}; choose from {some_of(names, MOST_NAMES_SHOWN)}, "
                "whose shapes --list-layers shows."
            )
        shape = model.architecture.shapes[name]
        groups = equal_ranges(shape[-1], min(options.groups, shape[-1]))
        stack = (tiles,) if (tiles := most_tiles(model)) and not options.pool else ()
        shape = shape[-1:] if options.pool else (*stack, *shape)
        if prod(shape) > MOST_ROW_VALUES:
            raise HowdahError(
                f"{name!r} gives {prod(shape):,} values for each image, and a row holds {MOST_ROW_VALUES:,}; "
                "give --pool, or a later --layer."
            )
        return cls(model.architecture.up_to(name), options.pool, groups, shape, bool(stack))

    @property
    def layer(self) -> str:
        return self.net.layers[-1].name

    @property
    def channels(self) -> int:
        return self.shape[-1]

    @property
    def batch(self) -> int:
        return batch_size(self.net, LEAST_BATCH)


def default_layer(net: Architecture) -> str:
    """The embedding that the head reads."""
    *body, head = net.layers
    if body and body[-1].kind == "conv" and net.shapes[head.inputs[0]] == (1, 1, *net.shapes[head.name]):
        head = body[-1]  # a Linear layer over a whole map
    return head.name if head.inputs[0] == INPUT else head.inputs[0]
