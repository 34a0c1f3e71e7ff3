"""A model of a table: a dense net, and how it prepares rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.dense.net import DenseNet
from howdah.lib.dense.tensors import dense_tensors, restore_dense
from howdah.lib.nets.model_file import StoredModel, Tensors
from howdah.lib.nets.soundness import require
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
        return dense_tensors(self.net, self.weights)

    @classmethod
    def _restore(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        return cls(
            *restore_dense(description, tensors), TablePreparation.from_json(description["preparation"])
        )

    def _check_parts_agree(self) -> None:
        require(self.net.widths[0] == self.preparation.width, "its net does not fit its columns")
        require(self.net.widths[-1] == max(1, len(self.classes)), "its net does not fit its target")
