"""What the two halves of `pack images` agree on: the plan, and the bytes of a row on its way to a shard."""

import io
from dataclasses import asdict, dataclass
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from howdah.lib.images.decoding import Decoded, Pixels, as_image
from howdah.lib.images.layout import Layout
from howdah.lib.images.preparation import ImagePreparation

MOST_RAW_BYTES = 32 << 10  # 104×104 in colour, 181×181 in grey
_LOSSY_FORMATS = ("JPEG", "MPO", "WEBP")


@dataclass(frozen=True)
class ShardPlan:
    work: str  # a folder for spills and finished shards
    classes: list[str]  # sorted; one may turn out to have no readable image
    preparation: ImagePreparation
    seed: int
    reducers: int
    shard_bytes: int

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {"preparation": ImagePreparation.from_json(value["preparation"])}
        return cls(**value | parts)


@dataclass(frozen=True)
class PackPlan(ShardPlan):
    container: str  # of the source's files
    layout: Layout
    keep_splits: bool

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        return super().from_json(value | {"layout": Layout(**value["layout"])})


class PackedImage(NamedTuple):
    path: bytes
    moments: bytes  # int64 (2, C): the sums of the pixels, and of their squares
    image: bytes

    def to_payload(self) -> bytes:
        return b"".join((len(self.path).to_bytes(4), *self))

    @classmethod
    def from_payload(cls, payload: bytes, channels: int) -> Self:
        moments = 4 + int.from_bytes(payload[:4])
        image = moments + 16 * channels
        return cls(payload[4:moments], payload[moments:image], payload[image:])


def encoding_for(preparation: ImagePreparation) -> str:
    return "raw" if prod(preparation.shape) <= MOST_RAW_BYTES else "compressed"


def moments_of(pixels: Pixels) -> bytes:
    """Whole numbers, exact in float64, so that totals do not depend on the order of adding."""
    planes = pixels.reshape(-1, pixels.shape[2]).T.astype(np.float64, order="C")
    return np.array((planes.sum(axis=1), np.vecdot(planes, planes)), np.int64).tobytes()


def stored_image(original: bytes, decoded: Decoded, preparation: ImagePreparation) -> bytes:
    """What a shard holds. It gives back `decoded.pixels` exactly, unless a photo had to be shrunk."""
    pixels = decoded.pixels
    if encoding_for(preparation) == "raw":
        return pixels.tobytes()
    fits = decoded.width * decoded.height <= 1.25 * preparation.width * preparation.height
    if fits and len(original) <= pixels.nbytes:
        return original
    return encoded(pixels, lossy=decoded.format in _LOSSY_FORMATS)


def encoded(pixels: Pixels, *, lossy: bool) -> bytes:
    image, file = as_image(pixels), io.BytesIO()
    if lossy:
        image.save(file, "JPEG", quality=95, subsampling="4:4:4")
    else:
        image.save(file, "PNG", compress_level=1)
    return file.getvalue()
