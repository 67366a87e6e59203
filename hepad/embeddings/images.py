"""Finding image files, and reading any of them as upright 8-bit RGB."""

import os
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from hepad.core.errors import InputError
from hepad.core.types import Array

# Raster formats only: Pillow also registers .h5 and .eps, which it cannot read alone.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000", "AVIF")
_SUFFIXES = {suffix for suffix, kind in Image.registered_extensions().items() if kind in _FORMATS}
_HIGH_DEPTH_MODES = ("I", "F")  # how the names of Pillow's 16- and 32-bit modes start


def is_hidden(name: str) -> bool:
    """Return whether `name` is that of a hidden file, or of the metadata directory in a macOS archive."""
    return name.startswith((".", "__MACOSX"))


def find_images(directory: Path) -> list[Path]:
    """Return the image files in and below `directory`, sorted. Hidden files and other types are skipped."""
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory")
    image_paths, visited = [], set()
    for parent, children, names in os.walk(directory, followlinks=True):
        resolved = Path(parent).resolve()
        children[:] = (
            [] if resolved in visited else sorted(child for child in children if not is_hidden(child))
        )
        if resolved not in visited:
            image_paths += [Path(parent, name) for name in names if not is_hidden(name)]
        visited.add(resolved)
    images = sorted(path for path in image_paths if path.suffix.lower() in _SUFFIXES)
    if not images:
        raise InputError(f"{directory}: no images in this directory or below it")
    return images


def read_image(path: Path, size: int) -> Array:
    """Return the image at `path`, resized without cropping, as uint8 of shape (`size`, `size`, 3)."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # about damaged metadata, which does no harm
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=_FORMATS) as image:
                image.draft(None, (2 * size, 2 * size))  # a large JPEG decodes much faster at a reduced size
                oriented = ImageOps.exif_transpose(image)
        return np.asarray(_convert_to_rgb(oriented).resize((size, size), Image.Resampling.BICUBIC))
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        raise InputError(f"{path}: too large, with over {Image.MAX_IMAGE_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise InputError(f"{path}: corrupt, or not an image") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"{path}: cannot read this image: {error}") from None


def read_images(paths: list[Path], size: int) -> Array:
    """Return the images at `paths` as uint8 of shape (n, `size`, `size`, 3)."""
    return np.stack([read_image(path, size) for path in paths])


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(_HIGH_DEPTH_MODES):
        return Image.fromarray(_scale_to_uint8(np.asarray(image))).convert("RGB")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    return image.convert("RGB")


def _scale_to_uint8(values: Array) -> Array:
    """Pillow would clip these values. White is 1 for floats and 65535 for integers, or any higher value."""
    nominal = 1 if values.dtype.kind == "f" else 65535
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0).clip(min=0)
    return np.round(values * (255 / max(nominal, values.max()))).astype(np.uint8)
