"""A model of activities: a dense net, its classes, and how windows are cut and described for it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from howdah.lib.activity.features import WindowFeatures, feature_width
from howdah.lib.activity.preparation import FEATURES, WindowPreparation
from howdah.lib.arrays import Floats, softmax
from howdah.lib.dense.net import DenseNet
from howdah.lib.dense.tensors import dense_tensors, restore_dense
from howdah.lib.errors import HowdahError
from howdah.lib.nets.model_file import StoredModel, Tensors, require_shapes
from howdah.lib.nets.soundness import require
from howdah.lib.nets.weights import digest
from howdah.lib.storage import Location

MEAN, DEVIATION = "features.mean", "features.deviation"


@dataclass(frozen=True, eq=False)
class ActivityModel(StoredModel):
    kind = "activity"

    net: DenseNet
    weights: Floats
    features: WindowFeatures
    classes: tuple[str, ...]  # none if it is only pre-trained: then all its layers are hidden ones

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
    def preparation(self) -> WindowPreparation:
        return self.features.preparation

    @property
    def stack(self) -> DenseNet:
        """The hidden layers. Their weights come first."""
        return replace(self.net, widths=self.net.widths[:-1]) if self.classes else self.net

    @property
    def forward_flops(self) -> int:
        return self.net.forward_flops

    @property
    def checksum(self) -> str:
        return digest(np.concatenate(list(self._scaling().values()))) + super().checksum

    def probabilities(self, samples: Floats) -> Floats:
        """(n, length, 3) in m/s² gives (n, classes). A window's bits do not depend on the others."""
        # Each window has products of its own: BLAS rounds a row differently in batches of different sizes.
        scores = self.net.outputs(self.weights, self.features.of(samples)[:, None])[:, 0]
        return softmax(scores)

    def _scaling(self) -> Tensors:
        return {MEAN: self.features.mean, DEVIATION: self.features.deviation}

    def _description(self) -> dict[str, Any]:
        return {
            "format_version": 3,
            "kind": self.kind,
            "net": self.net.to_json(),
            "features": self.features.name,
            "classes": self.classes,
            "preparation": self.preparation.to_json(),
        }

    def _tensors(self) -> Tensors:
        return dense_tensors(self.net, self.weights) | self._scaling()

    @classmethod
    def _restore(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        name, preparation = description["features"], WindowPreparation.from_json(description["preparation"])
        require(name in FEATURES, "its features are unknown")
        scaling = {each: tensors.pop(each) for each in (MEAN, DEVIATION)}
        require_shapes(scaling, dict.fromkeys(scaling, (feature_width(name, preparation),)))
        features = WindowFeatures(name, preparation, scaling[MEAN], scaling[DEVIATION])
        return cls(*restore_dense(description, tensors), features, tuple(description["classes"]))

    def _check_parts_agree(self) -> None:
        names, features = {name for name in self.classes if isinstance(name, str)}, self.features
        require(len(names) == len(self.classes), "its classes do not have distinct names")
        require(len(names) in (0, self.net.widths[-1]), "its net does not fit its classes")
        require(self.net.widths[0] == len(features.mean), "its net does not fit its features")
        is_sound = np.isfinite(features.mean).all() and (features.deviation > 0).all()
        require(bool(is_sound), "its means and deviations are malformed")
