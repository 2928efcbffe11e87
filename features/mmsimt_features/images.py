"""The one reader of image files."""

import warnings
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from mmsimt_common.errors import UserError

MAX_PIXELS = 64_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")  # not EPS, which Pillow runs in Ghostscript

# Pillow's warning only comes above MAX_PIXELS, where it would repeat the refusal.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def open_image(source: str | Path | IO[bytes] | Image.Image) -> Image.Image:
    """The upright RGB picture, fully decoded."""
    name = source if isinstance(source, str | Path) else "the image"
    try:
        if isinstance(source, Image.Image):
            return _upright_rgb(source)
        with Image.open(source, formats=FORMATS) as image:
            return _upright_rgb(image)
    except UnidentifiedImageError as error:
        raise UserError(f"Cannot read {name}: it is in none of the formats {', '.join(FORMATS)}") from error
    except Image.DecompressionBombError as error:
        raise UserError(f"Cannot read {name}: it is past the limit of {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # Pillow's decoders raise many types for a damaged file
        raise UserError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}") from error


def _upright_rgb(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:  # known from the header, before any decoding
        raise Image.DecompressionBombError
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # convert() would clip 16-bit grey to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # as a viewer shows it: the colours of transparent pixels are arbitrary
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
