"""A model of images in 8-bit dynamic fixed point. docs/int8.md gives the arithmetic and the format."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from howdah.lib.arrays import Floats, Integers, softmax
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.integer.formats import (
    COMBINING,
    MOST_FRACTION,
    MOST_SHIFT,
    MOST_SPREAD,
    MOST_SUM,
    MOST_WEIGHT,
    Format,
    formats_of,
    keeps_sums,
    reads_pixels_by_convolution,
    rounding_layers,
)
from howdah.lib.nets.architecture import Architecture, Layer
from howdah.lib.nets.model import Model, check_images
from howdah.lib.nets.model_file import StoredModel, model_precision
from howdah.lib.nets.soundness import check_architecture, require
from howdah.lib.screening.record import Screening
from howdah.lib.storage import Location


class Kernels(NamedTuple):
    """One layer's. A norm that could not be folded has a kernel of one weight for each channel."""

    weight: NDArray[np.int8]  # in PyTorch's shape
    bias: NDArray[np.int32]  # in the units of the kernel's sum
    fraction: NDArray[np.int8]  # of each kernel's weights

    @property
    def sums_fit(self) -> bool:
        """In 32 bits, for any input."""
        sizes = np.abs(self.weight).reshape(len(self.weight), -1).sum(axis=1, dtype=np.int64)
        return bool((255 * sizes + np.abs(self.bias.astype(np.int64)) <= MOST_SUM).all())


@dataclass(frozen=True, eq=False)
class IntegerModel(StoredModel):
    kind = "images"
    precision = "int8"

    architecture: Architecture
    kernels: dict[str, Kernels]  # by layer
    fractions: dict[str, int]  # of the output of each layer that rounds
    classes: tuple[str, ...]
    preparation: ImagePreparation  # of whole images
    mean: tuple[int, ...]  # for each channel; the net reads pixel − mean
    screening: Screening | None = None

    @cached_property
    def weights(self) -> NDArray[np.uint8]:  # type: ignore[override]
        """The bytes of all tensors."""
        return np.concatenate([each.ravel().view(np.uint8) for each in self._tensors().values()])

    @cached_property
    def formats(self) -> dict[str, Format]:
        return formats_of(self.architecture, self.fractions)

    def sum_fractions(self, layer: Layer) -> Integers:
        """The fraction length of each kernel's sum and bias."""
        return self.kernels[layer.name].fraction.astype(np.int64) + self.formats[layer.inputs[0]].fraction

    def shifts(self, layer: Layer) -> Integers:
        """The bits that each kernel's sum loses in rounding."""
        return self.sum_fractions(layer) - self.fractions[layer.name]

    @cached_property
    def score_units(self) -> Floats:
        """For each class, the score that one of the last layer's integers stands for."""
        last = self.architecture.layers[-1]
        is_sums = keeps_sums(self.architecture, last)
        fractions = self.sum_fractions(last) if is_sums else self.formats[last.name].fraction
        return np.ldexp(np.ones(len(self.classes), np.float32), -fractions)

    def probabilities(self, integers: Integers) -> Floats:
        """From the last layer's, (n, classes). Done here, so that every engine gives the same bits."""
        scores = integers.astype(np.float32) * self.score_units
        return softmax(scores)

    def _description(self) -> dict[str, Any]:
        return {
            "format_version": 3,
            "precision": self.precision,
            "architecture": self.architecture.to_json(),
            "classes": self.classes,
            "preparation": self.preparation.to_json(),
            "mean": self.mean,
            "fractions": self.fractions,
            **({"screening": self.screening.to_json()} if self.screening else {}),
        }

    def _tensors(self) -> dict[str, NDArray[Any]]:
        return {
            f"{name}.{role}": tensor
            for name in sorted(self.kernels)
            for role, tensor in self.kernels[name]._asdict().items()
        }

    @classmethod
    def _restore(cls, description: dict[str, Any], tensors: dict[str, NDArray[Any]]) -> Self:
        net = Architecture.from_json(description["architecture"])
        check_architecture(net)
        shapes = {spec.layer.name: spec.shape for spec in net.tensors if spec.role == "weight"}
        expected = {
            f"{name}.{role}": form
            for name, shape in shapes.items()
            for role, form in zip(
                Kernels._fields, [(shape, "int8"), (shape[:1], "int32"), (shape[:1], "int8")], strict=True
            )
        }
        found = {name: (tensor.shape, tensor.dtype.name) for name, tensor in tensors.items()}
        require(found == expected, "its tensors do not fit its net")
        return cls(
            net,
            {name: Kernels(*(tensors[f"{name}.{role}"] for role in Kernels._fields)) for name in shapes},
            dict(description["fractions"]),
            tuple(description["classes"]),
            ImagePreparation.from_json(description["preparation"]),
            tuple(description["mean"]),
            Screening(**description["screening"]) if "screening" in description else None,
        )

    def _check_parts_agree(self) -> None:
        net = self.architecture
        check_images(net, self.classes, self.preparation, self.screening)
        require(reads_pixels_by_convolution(net), "its net does not start with a convolution")
        require(
            len(self.mean) == net.input_shape[-1] and _are_whole(self.mean, 0, 255),
            "its mean does not fit its images",
        )
        require(
            self.fractions.keys() == {layer.name for layer in rounding_layers(net)}
            and _are_whole(tuple(self.fractions.values()), -MOST_FRACTION, MOST_FRACTION),
            "its fraction lengths do not fit its net",
        )
        for number, layer in enumerate(net.layers, 1):
            require(self._is_exact(layer), f"layer {number} passes the bounds of exact arithmetic")

    def _is_exact(self, layer: Layer) -> bool:
        if layer.kind in COMBINING:
            fractions = [self.formats[name].fraction for name in (layer.name, *layer.inputs)]
            return max(fractions) - min(fractions) <= MOST_SPREAD
        if not (kernels := self.kernels.get(layer.name)):
            return True
        if not (_within(kernels.weight, -MOST_WEIGHT, MOST_WEIGHT) and kernels.sums_fit):
            return False
        if keeps_sums(self.architecture, layer):
            return _within(self.sum_fractions(layer), -2 * MOST_FRACTION, 2 * MOST_FRACTION)
        return _within(self.shifts(layer), 0, MOST_SHIFT)


ImageModel = Model | IntegerModel


def load_image_model(location: Location) -> ImageModel:
    """Of either precision."""
    is_integer = model_precision(location) == IntegerModel.precision
    return IntegerModel.load(location) if is_integer else Model.load(location)


def _within(values: Any, least: int, most: int) -> bool:
    return bool(least <= np.min(values) and np.max(values) <= most)


def _are_whole(values: tuple[Any, ...], least: int, most: int) -> bool:
    return all(type(value) is int and least <= value <= most for value in values)
