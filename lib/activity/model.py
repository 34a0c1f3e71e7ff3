"""A model of activities: a net for windows, its classes, and how logs are cut for it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from howdah.lib.activity.forward import Chain
from howdah.lib.activity.nets import WIDTHS, build_net, net_inputs, widths_of
from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.arrays import Floats
from howdah.lib.errors import HowdahError
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.model_file import StoredModel, Tensors, restore_net
from howdah.lib.nets.soundness import require
from howdah.lib.nets.weights import Layout
from howdah.lib.storage import Location

SAMPLES_AT_ONCE = 4096  # so that a layer's frames stay in the cache


@dataclass(frozen=True, eq=False)
class ActivityModel(StoredModel):
    kind = "activity"

    architecture: Architecture
    weights: Floats  # flat, in `Layout`'s order
    net: str  # which also says what it is fed
    classes: tuple[str, ...]  # none if it is only pre-trained
    preparation: WindowPreparation

    @classmethod
    def load(cls, location: Location, needs_classes: bool = True) -> Self:
        model = super().load(location)
        if needs_classes and not model.classes:
            raise HowdahError(
                f"{location} is only pre-trained, and knows no activities; "
                f"teach it some with `howdah train DATA RUN --from {location}`."
            )
        return model

    @property
    def forward_flops(self) -> int:
        return self.architecture.forward_flops

    def probabilities(self, samples: Floats) -> Floats:
        """(n, length, 3) in m/s² gives (n, classes). A window's bits do not depend on the others."""
        scores = np.empty((len(samples), len(self.classes)), np.float32)
        step = max(SAMPLES_AT_ONCE // self.preparation.length, 1)
        for start in range(0, len(samples), step):
            some = slice(start, start + step)
            scores[some] = self._chain(net_inputs(self.net, samples[some]))[:, 0]
        chances = np.exp(scores - scores.max(axis=1, keepdims=True))
        return chances / chances.sum(axis=1, keepdims=True)

    @cached_property
    def _chain(self) -> Chain:
        return Chain(self.architecture, self.weights)

    def _description(self) -> dict[str, Any]:
        return {
            "format_version": 3,
            "kind": self.kind,
            "net": self.net,
            "architecture": self.architecture.to_json(),
            "classes": self.classes,
            "preparation": self.preparation.to_json(),
        }

    def _tensors(self) -> Tensors:
        return Layout(self.architecture).views(self.weights)

    @classmethod
    def _restore(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        preparation = WindowPreparation.from_json(description["preparation"])
        classes = tuple(description["classes"])
        return cls(*restore_net(description, tensors), description["net"], classes, preparation)

    def _check_parts_agree(self) -> None:
        names = {name for name in self.classes if isinstance(name, str)}
        require(len(names) == len(self.classes), "its classes do not have distinct names")
        require(self.net in WIDTHS, "its net is unknown")
        expected = build_net(self.net, self.preparation, widths_of(self.architecture), len(names))
        require(self.architecture == expected, "its net does not fit its windows and classes")
