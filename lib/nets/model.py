"""A model of images: a convolutional net, its classes, and how it prepares pixels."""

from dataclasses import dataclass
from typing import Any, Self

from howdah.lib.arrays import Floats
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.model_file import StoredModel, Tensors, require_shapes
from howdah.lib.nets.soundness import check_architecture, require
from howdah.lib.nets.weights import Layout
from howdah.lib.screening.record import Screening


@dataclass(frozen=True, eq=False)
class Model(StoredModel):
    kind = "images"

    architecture: Architecture
    weights: Floats  # flat, in `Layout`'s order
    classes: tuple[str, ...]
    preparation: ImagePreparation  # of whole images
    mean: tuple[float, ...]  # for each channel, from 0 to 255
    deviation: tuple[float, ...]
    screening: Screening | None = None  # from a whole image to what the net is given

    @classmethod
    def trained_on(cls, dataset: Dataset, architecture: Architecture, weights: Floats) -> Self:
        images = dataset.unscreened().preparation
        return cls(
            architecture, weights, dataset.classes, images, dataset.mean, dataset.deviation, dataset.screening
        )

    def _description(self) -> dict[str, Any]:
        screening = {"screening": self.screening.to_json()} if self.screening else {}
        return {
            "format_version": 3 if not self.architecture.is_basic else 2 if screening else 1,
            "architecture": self.architecture.to_json(),
            "classes": self.classes,
            "preparation": self.preparation.to_json(),
            "mean": [float(each) for each in self.mean],
            "deviation": [float(each) for each in self.deviation],
            **screening,
        }

    def _tensors(self) -> Tensors:
        return Layout(self.architecture).views(self.weights)

    @classmethod
    def _restore(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        architecture = Architecture.from_json(description["architecture"])
        check_architecture(architecture)
        require_shapes(tensors, {spec.name: spec.shape for spec in architecture.tensors})
        return cls(
            architecture,
            Layout(architecture).flattened(tensors),
            tuple(description["classes"]),
            ImagePreparation.from_json(description["preparation"]),
            tuple(map(float, description["mean"])),
            tuple(map(float, description["deviation"])),
            Screening(**description["screening"]) if "screening" in description else None,
        )

    def _check_parts_agree(self) -> None:
        check_images(self.architecture, self.classes, self.preparation, self.screening)
        require(
            len(self.mean) == len(self.deviation) == self.architecture.input_shape[-1]
            and all(0 <= each <= 255 for each in (*self.mean, *self.deviation)),
            "its mean and deviation do not fit its images",
        )


def check_images(
    net: Architecture, classes: tuple[str, ...], preparation: ImagePreparation, screening: Screening | None
) -> None:
    """What must agree in a model of images, whatever its precision."""
    names = {name for name in classes if isinstance(name, str)}
    require(len(names) == len(classes), "its classes do not have distinct names")
    require(net.shapes[net.layers[-1].name] == (len(names),), "its net does not fit its classes")
    rows = preparation
    if screening:
        require(screening.is_sound_for(preparation), "its screening does not fit its images")
        rows = screening.rows_from(preparation)
    require(net.input_shape == rows.shape, "its net does not fit its image size")
    require(
        preparation.channels in (1, 3) and preparation.fit in ("pad", "crop", "stretch"),
        "its preparation of images is unknown",
    )
