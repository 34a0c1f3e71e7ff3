"""A row of a data set as a TFRecord, with TF-Slim's feature names."""

import io

from PIL import ExifTags, Image

from howdah.lib.images import png
from howdah.lib.images.decoding import Pixels, load_image
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.records.example import serialized
from howdah.lib.records.framing import framed


def record_of(
    path: str, label: int, class_name: str, stored: Pixels | bytes, preparation: ImagePreparation
) -> bytes:
    encoded = _encoded(stored, preparation)
    features: dict[str, bytes | int] = {
        "image/encoded": encoded,
        "image/format": b"png" if encoded.startswith(png.SIGNATURE) else b"jpeg",
        "image/height": preparation.height,
        "image/width": preparation.width,
        "image/channels": preparation.channels,
        "image/class/label": label,
        "image/class/text": class_name.encode(),
        "image/filename": path.encode(),
    }
    return framed(serialized(features))


def _encoded(stored: Pixels | bytes, preparation: ImagePreparation) -> bytes:
    """A file that any decoder turns into the prepared image. A shard's own may be yet to be fitted."""
    if not isinstance(stored, bytes):
        return png.encode_uncompressed_png(stored)
    image = Image.open(io.BytesIO(stored))
    prepared = (preparation.width, preparation.height), "L" if preparation.channels == 1 else "RGB"
    if (image.size, image.mode) == prepared and _is_plain(image, stored):
        return stored
    return png.encode_uncompressed_png(load_image(stored, preparation))


def _is_plain(image: Image.Image, stored: bytes) -> bool:
    """TensorFlow applies neither EXIF's orientation nor transparency."""
    if image.format == "JPEG":
        return image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    return image.format == "PNG" and png.is_plain(stored)
