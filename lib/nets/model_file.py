"""The file of any model: tensors and a description in safetensors. docs/predict.md gives the format."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
import safetensors.numpy
import xxhash
from numpy.typing import NDArray
from safetensors import SafetensorError

from howdah.lib.arrays import Floats
from howdah.lib.errors import DamagedFileError, HowdahError
from howdah.lib.nets.soundness import require
from howdah.lib.nets.weights import digest
from howdah.lib.storage import Location

MODEL_FILE = "model.safetensors"
FORMAT_VERSION = 3  # each model carries the lowest that can hold it
METADATA_KEY = "howdah"  # the only one, since safetensors writes several in a different order each time
LENGTH_BYTES = 8  # a safetensors file opens with its header's length
MOST_HEADER_BYTES = 32 << 20
MOST_FILE_BYTES = 4 << 30
_INPUTS = {"images": "images", "table": "a table's rows", "activity": "accelerometer logs"}  # by kind
_PRECISIONS = ("float32", "int8")

Tensors = dict[str, Floats]


class _ForeignFileError(HowdahError):
    pass


class StoredModel(ABC):
    """A kind of model says how it is described; saving, loading and checking are the same for all."""

    kind: ClassVar[str]
    precision: ClassVar[str] = "float32"
    weights: NDArray[Any]  # flat

    @property
    def digest(self) -> str:
        return digest(self.weights)

    @property
    def checksum(self) -> str:
        """Covers the description as well as the weights."""
        return xxhash.xxh3_128_hexdigest((json.dumps(self._description()) + self.digest).encode())

    def save(self, location: Location) -> None:
        """Write a new file. Equal models give equal bytes."""
        tensors = {name: np.ascontiguousarray(view) for name, view in self._tensors().items()}
        description = {**self._description(), "checksum": self.checksum}
        location.write(safetensors.numpy.save(tensors, {METADATA_KEY: json.dumps(description)}))

    @classmethod
    def load(cls, location: Location) -> Self:
        """Read a model file, or the model of a run. Nothing that the file says is taken on trust."""
        file = find_model(location)
        description = _read_description(file)
        if (kind := description["kind"]) != cls.kind:
            raise HowdahError(
                f"The model {file} takes {_INPUTS[kind]}; give one that takes {_INPUTS[cls.kind]}."
            )
        if (precision := description["precision"]) != cls.precision:
            raise HowdahError(
                f"The model {file} is {precision}, and this needs one in {cls.precision}. "
                "An int8 model is for predict, evaluate, serve, export and accel; "
                "for anything else, give the model that it was made from."
            )
        content = file.read()
        with _blaming(file):
            model = cls._restore(description, safetensors.numpy.load(content))
            require(model.checksum == description["checksum"], "its checksum is wrong")
            model._check_parts_agree()
            require(bool(np.isfinite(model.weights).all()), "its weights are not all finite")
        return model

    @abstractmethod
    def _description(self) -> dict[str, Any]: ...

    @abstractmethod
    def _tensors(self) -> Tensors:
        """Views of `weights`, named and shaped as PyTorch would have them."""

    @classmethod
    @abstractmethod
    def _restore(cls, description: dict[str, Any], tensors: Tensors) -> Self: ...

    @abstractmethod
    def _check_parts_agree(self) -> None: ...


def model_kind(location: Location) -> str:
    """The `kind` of the class that loads it. Only the header is read."""
    return str(_read_description(find_model(location))["kind"])


def model_precision(location: Location) -> str:
    """The `precision` of the class that loads it. Only the header is read."""
    return str(_read_description(find_model(location))["precision"])


def is_model(file: Location) -> bool:
    """Whether it claims to be ours. If it is damaged, that is an error."""
    try:
        return bool(_read_description(file))
    except _ForeignFileError:
        return False


def require_shapes(tensors: Tensors, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Call it before allocating, so that memory follows the file's size and not its claims."""
    found = {name: (tensor.shape, tensor.dtype) for name, tensor in tensors.items()}
    expected = {name: (shape, np.dtype(np.float32)) for name, shape in shapes.items()}
    require(found == expected, "its tensors do not fit its net")


def find_model(location: Location) -> Location:
    """The file that a MODEL argument means."""
    if not location.exists():
        raise HowdahError(f"There is no model at {location}: give a model file or the folder of a run.")
    if not location.status().is_folder:
        return location
    if not (location / MODEL_FILE).exists():
        raise HowdahError(
            f"{location} holds no {MODEL_FILE}: if it is a run, it has not finished, "
            "so wait for it or repeat the command that started it."
        )
    return location / MODEL_FILE


def _read_description(file: Location) -> dict[str, Any]:
    """Read the header alone, so that a huge file of another kind costs nothing."""
    foreign = _ForeignFileError(f"{file} is not a howdah model: give a run, or the {MODEL_FILE} from one.")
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
    with _blaming(file):
        require(description.setdefault("kind", "images") in _INPUTS, "its kind is unknown")
        require(description.setdefault("precision", "float32") in _PRECISIONS, "its precision is unknown")
    if file.status().size > MOST_FILE_BYTES:
        raise HowdahError(f"The model {file} is over the limit of {MOST_FILE_BYTES >> 30} GiB.")
    return description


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
