"""From the bytes of an image file to the pixels that a viewer shows, at the size that a net takes."""

import io
import warnings
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from howdah.lib.images import png
from howdah.lib.images.limits import MOST_PIXELS, UnreadableImageError
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.images.raw import decode_plain_pnm

__all__ = ["Decoded", "UnreadableImageError", "as_image", "decode_image", "load_image"]

Pixels = NDArray[np.uint8]

# Named, because Pillow would also hand EPS to Ghostscript. The first five load without its other plug-ins.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")


class Decoded(NamedTuple):
    pixels: Pixels
    format: str
    width: int  # of the file's image, once upright
    height: int


def load_image(data: bytes, preparation: ImagePreparation) -> Pixels:
    """Return (H, W, C) pixels, or raise `UnreadableImageError`."""
    return decode_image(data, preparation).pixels


def decode_image(data: bytes, preparation: ImagePreparation) -> Decoded:
    try:
        if data.startswith(png.SIGNATURE) and (plain := png.decode_plain_png(data)):
            return Decoded(_prepared(plain, preparation), "PNG", *plain.size)
        if (bare := decode_plain_pnm(data)) is not None:
            return Decoded(_prepared_pixels(bare, preparation), "PPM", bare.shape[1], bare.shape[0])
        # Pillow warns of odd metadata, which we do not use, and of sizes that are within our limit.
        with warnings.catch_warnings(action="ignore"):
            return _decode_any(data, preparation)
    except (UnreadableImageError, MemoryError):
        raise
    except UnidentifiedImageError:
        raise UnreadableImageError("not a JPEG, PNG, BMP, GIF, PNM, TIFF or WebP image") from None
    except Image.DecompressionBombError:
        raise _too_large() from None
    except Exception as error:  # Pillow's plug-ins raise a dozen kinds on damaged files
        raise UnreadableImageError(f"damaged image: {error}") from error


def _too_large() -> UnreadableImageError:
    return UnreadableImageError(f"more than {MOST_PIXELS:,} pixels")


def _decode_any(data: bytes, preparation: ImagePreparation) -> Decoded:
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    width, height = image.size
    if width * height > MOST_PIXELS:
        raise _too_large()
    image.draft(None, _draft_size(width, height, preparation))
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    if (image.width > image.height) != (width > height):
        width, height = height, width
    return Decoded(_prepared(_opaque(_eight_bit(image)), preparation), str(image.format), width, height)


def _draft_size(width: int, height: int, preparation: ImagePreparation) -> tuple[int, int]:
    """JPEG can decode at a half, a quarter or an eighth. Twice the target leaves enough to smooth."""
    fitted_side = max(width, height) if preparation.fit == "pad" else min(width, height)
    scale = 2 * max(preparation.height, preparation.width) / fitted_side
    return ceil(width * scale), ceil(height * scale)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale deep grey images, which Pillow's `convert` would clip to white."""
    if image.mode == "F":
        values, white = np.asarray(image), 1
    elif image.mode.startswith("I"):
        bits = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (16,))[0]
        values, white = np.asarray(image), 2 ** min(bits, 16) - 1
    else:
        return image
    if not 0 <= values.min() <= values.max() <= white:
        raise UnreadableImageError(f"pixel values outside 0 to {white}, so its brightness is unknown")
    grey = np.rint(values * np.float32(255 / white)).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _opaque(image: Image.Image) -> Image.Image:
    """Lay the image on white: what hides under transparent pixels is arbitrary."""
    if not image.has_transparency_data:
        return image
    layer, canvas = image.convert("RGBA"), Image.new("RGB", image.size, "white")
    canvas.paste(layer, mask=layer)
    return canvas


def as_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _prepared_pixels(pixels: Pixels, preparation: ImagePreparation) -> Pixels:
    if pixels.shape == preparation.shape:
        return pixels
    return _prepared(as_image(pixels), preparation)


def _prepared(image: Image.Image, preparation: ImagePreparation) -> Pixels:
    if image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    if preparation.channels == 1 and image.mode != "L":
        image = image.convert("L")
    if image.size != (preparation.width, preparation.height):
        image = _fitted(image, (preparation.width, preparation.height), preparation.fit)
    if preparation.channels == 3 and image.mode != "RGB":
        image = image.convert("RGB")
    return np.frombuffer(image.tobytes(), np.uint8).reshape(preparation.shape)


def _fitted(image: Image.Image, size: tuple[int, int], fit: str) -> Image.Image:
    if fit == "stretch":
        return image.resize(size, Image.Resampling.BILINEAR)
    if fit == "crop":
        return ImageOps.fit(image, size, Image.Resampling.BILINEAR)
    # Not ImageOps.pad, which fails when a thin image's short side rounds to nothing.
    scale = min(size[0] / image.width, size[1] / image.height)
    width, height = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    canvas = Image.new(image.mode, size)
    corner = (size[0] - width) // 2, (size[1] - height) // 2
    canvas.paste(image.resize((width, height), Image.Resampling.BILINEAR), corner)
    return canvas
