"""A model of a table: a dense net, and how it prepares rows."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.dense.net import ACTIVATIONS, DenseNet
from howdah.lib.nets.model_file import StoredModel, Tensors, require_shapes
from howdah.lib.nets.soundness import MOST_LAYERS, require
from howdah.lib.tables.preparation import TablePreparation


@dataclass(frozen=True, eq=False)
class TableModel(StoredModel):
    kind = "table"

    net: DenseNet
    weights: Floats
    preparation: TablePreparation

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", np.ascontiguousarray(self.weights, np.float32))

    @property
    def classes(self) -> tuple[str, ...]:
        """Empty for regression."""
        return tuple(self.preparation.classes)

    def _description(self) -> dict[str, Any]:
        return {
            "format_version": 2,
            "kind": self.kind,
            "net": self.net.to_json(),
            "preparation": self.preparation.to_json(),
        }

    def _tensors(self) -> Tensors:
        views = (view for matrix, bias in self.net.layers(self.weights) for view in (matrix.T, bias))
        return dict(zip(_shapes(self.net), views, strict=True))

    @classmethod
    def _restore(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        net = DenseNet.from_json(description["net"])
        require(1 < len(net.widths) <= MOST_LAYERS + 1, f"its net must have 1 to {MOST_LAYERS:,} layers")
        is_sound = net.activation in ACTIVATIONS and all(
            type(each) is int and each > 0 for each in net.widths
        )
        require(is_sound, "its net is malformed")
        require_shapes(tensors, shapes := _shapes(net))
        weights = np.concatenate([tensors[name].T.ravel() for name in shapes])
        return cls(net, weights, TablePreparation.from_json(description["preparation"]))

    def _check_parts_agree(self) -> None:
        require(self.net.widths[0] == self.preparation.width, "its net does not fit its columns")
        require(self.net.widths[-1] == max(1, len(self.classes)), "its net does not fit its target")


def _shapes(net: DenseNet) -> dict[str, tuple[int, ...]]:
    """The file's tensors, in the order of the flat weights."""
    return {
        f"dense{number}.{role}": shape
        for number, (inputs, outputs) in enumerate(pairwise(net.widths), 1)
        for role, shape in (("weight", (outputs, inputs)), ("bias", (outputs,)))
    }
