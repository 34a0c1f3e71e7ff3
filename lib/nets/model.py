"""The model file: tensors and a description in one safetensors file. docs/predict.md gives the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import safetensors.numpy
import xxhash
from safetensors import SafetensorError

from howdah.lib.arrays import Floats
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.errors import DamagedFileError, HowdahError
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.soundness import check_architecture, require
from howdah.lib.nets.weights import Layout, digest
from howdah.lib.screening.record import Screening
from howdah.lib.storage import Location

MODEL_FILE = "model.safetensors"
FORMAT_VERSION = 2  # only a model that screens its images needs more than 1
METADATA_KEY = "howdah"  # the only one, since safetensors writes several in a different order each time
LENGTH_BYTES = 8  # a safetensors file opens with its header's length
MOST_HEADER_BYTES = 32 << 20
MOST_FILE_BYTES = 4 << 30


@dataclass(frozen=True, eq=False)
class Model:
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

    @property
    def digest(self) -> str:
        return digest(self.weights)

    @property
    def checksum(self) -> str:
        """Covers the description as well as the weights."""
        return xxhash.xxh3_128_hexdigest((json.dumps(self._description()) + self.digest).encode())

    def save(self, location: Location) -> None:
        """Write a new file. Equal models give equal bytes."""
        views = Layout(self.architecture).views(self.weights)
        tensors = {name: np.ascontiguousarray(view) for name, view in views.items()}
        description = {**self._description(), "checksum": self.checksum}
        location.write(safetensors.numpy.save(tensors, {METADATA_KEY: json.dumps(description)}))

    @classmethod
    def load(cls, location: Location) -> Self:
        """Read a model file, or the model of a run. Nothing that the file says is taken on trust."""
        file = find_model(location)
        description = _read_description(file)
        content = file.read()
        with _blaming(file):
            architecture = Architecture.from_json(description["architecture"])
            check_architecture(architecture)
            model = cls(
                architecture,
                _flatten(safetensors.numpy.load(content), architecture),
                tuple(description["classes"]),
                ImagePreparation.from_json(description["preparation"]),
                tuple(map(float, description["mean"])),
                tuple(map(float, description["deviation"])),
                Screening(**description["screening"]) if "screening" in description else None,
            )
            require(model.checksum == description["checksum"], "its checksum is wrong")
            model._check_parts_agree()
        return model

    def _description(self) -> dict[str, Any]:
        screening = {"screening": self.screening.to_json()} if self.screening else {}
        return {
            "format_version": FORMAT_VERSION if screening else 1,
            "architecture": self.architecture.to_json(),
            "classes": self.classes,
            "preparation": self.preparation.to_json(),
            "mean": [float(each) for each in self.mean],
            "deviation": [float(each) for each in self.deviation],
            **screening,
        }

    def _check_parts_agree(self) -> None:
        net, names = self.architecture, {name for name in self.classes if isinstance(name, str)}
        require(len(names) == len(self.classes), "its classes do not have distinct names")
        require(net.shapes[net.layers[-1].name] == (len(names),), "its net does not fit its classes")
        rows = self.preparation
        if self.screening:
            require(self.screening.is_sound_for(self.preparation), "its screening does not fit its images")
            rows = self.screening.rows_from(self.preparation)
        require(net.input_shape == rows.shape, "its net does not fit its image size")
        require(
            self.preparation.channels in (1, 3) and self.preparation.fit in ("pad", "crop", "stretch"),
            "its preparation of images is unknown",
        )
        require(
            len(self.mean) == len(self.deviation) == rows.channels
            and all(0 <= each <= 255 for each in (*self.mean, *self.deviation)),
            "its mean and deviation do not fit its images",
        )
        require(bool(np.isfinite(self.weights).all()), "its weights are not all finite")


def find_model(location: Location) -> Location:
    """The file that a MODEL argument means."""
    if not location.exists():
        raise HowdahError(f"There is no model at {location}: give a model file or the folder of a run.")
    if not location.status().is_folder:
        return location
    if not (location / MODEL_FILE).exists():
        raise HowdahError(
            f"{location} holds no {MODEL_FILE}: if it is a run, it has not finished, "
            "so wait for it or repeat its `howdah train` command."
        )
    return location / MODEL_FILE


def _read_description(file: Location) -> dict[str, Any]:
    """Read the header alone, so that a huge file of another kind costs nothing."""
    foreign = HowdahError(f"{file} is not a howdah model: give a run, or the {MODEL_FILE} from one.")
    opening = file.read(0, LENGTH_BYTES + 1)
    length = int.from_bytes(opening[:LENGTH_BYTES], "little")
    if opening[LENGTH_BYTES:] != b"{" or length > MOST_HEADER_BYTES:
        raise foreign
    header = file.read(LENGTH_BYTES, length)
    with _blaming(file):
        require(len(header) == length, "it is cut short")
        metadata = json.loads(header).get("__metadata__") or {}
        is_ours = METADATA_KEY in metadata
    if not is_ours:
        raise foreign
    with _blaming(file):
        description = json.loads(metadata[METADATA_KEY])
        version = int(description["format_version"])
    if version > FORMAT_VERSION:
        raise HowdahError(
            f"The model {file} has format {version}, and this howdah reads {FORMAT_VERSION}: upgrade howdah."
        )
    if file.status().size > MOST_FILE_BYTES:
        raise HowdahError(f"The model {file} is over the limit of {MOST_FILE_BYTES >> 30} GiB.")
    return description


def _flatten(tensors: dict[str, Floats], architecture: Architecture) -> Floats:
    # Compared before allocating, so that memory follows the file's size and not its claims.
    found = {name: (tensor.shape, tensor.dtype) for name, tensor in tensors.items()}
    expected = {spec.name: (spec.shape, np.dtype(np.float32)) for spec in architecture.tensors}
    require(found == expected, "its tensors do not fit its net")
    layout = Layout(architecture)
    flat = np.empty(layout.size, np.float32)
    for name, view in layout.views(flat).items():
        view[...] = tensors[name]
    return flat


@contextmanager
def _blaming(file: Location) -> Iterator[None]:
    """Report whatever goes wrong in parsing as damage. Reads stay outside: a store's fault is not damage."""
    try:
        yield
    except DamagedFileError as error:
        raise _damaged(file, str(error)) from None
    except SafetensorError as error:
        raise _damaged(file, "it is cut short, or its header is wrong") from error
    except (
        HowdahError,
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise _damaged(file, "its description cannot be read") from error


def _damaged(file: Location, fault: str) -> DamagedFileError:
    return DamagedFileError(f"The model {file} is damaged ({fault}): copy it again, or train a new one.")
