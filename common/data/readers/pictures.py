"""One picture file."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from common import files
from common.data import limits
from common.data.stored import TRAIN, Stored

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
SUFFIXES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp"}
DEEP_GREYS = {"I": np.int32, "F": np.float32} | {f"I;16{end}": np.uint16 for end in ("", *"LBN")}
TURNED = (5, 6, 7, 8)  # The EXIF orientations that swap height and width.


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Image.Image]:
    with warnings.catch_warnings(action="ignore"):  # Pillow's, on sizes and on odd metadata.
        try:
            # Given a path, Pillow maps a plain TIFF into memory and scrambles one that is turned.
            with open(path, "rb") as file, Image.open(file, formats=FORMATS) as image:
                yield image
        except UnidentifiedImageError:
            raise ValueError("it is no PNG, JPEG, TIFF, BMP or WebP picture") from None
        except Image.DecompressionBombError:
            raise ValueError(f"it has over {limits.MOST_PIXELS:,} pixels, the limit") from None
        except SyntaxError as error:  # Pillow's word for a broken chunk.
            raise ValueError(error) from error


def _mode(image: Image.Image) -> str:
    """The mode in which to read it. Converting a deep grey would clip it to white."""
    if image.mode in DEEP_GREYS:
        return image.mode
    if image.has_transparency_data:
        return "RGBA"
    return "L" if image.mode in ("1", "L") else "RGB"


def _dtype(image: Image.Image) -> np.dtype:
    """Pillow keeps the upper 8 bits of 16-bit colour. They are put back on the file's scale."""
    deep = any(";16" in str(tile.args) for tile in image.tile) and image.format != "BMP"  # type: ignore[attr-defined]
    return np.dtype(DEEP_GREYS.get(image.mode, np.uint16 if deep else np.uint8))


def _blocks(path: str) -> Iterator[np.ndarray]:
    with _opened(path) as image:
        mode, dtype = _mode(image), _dtype(image)
        ImageOps.exif_transpose(image, in_place=True)
        pixels = np.atleast_3d(image if image.mode == mode else image.convert(mode))  # type: ignore[call-overload]
    yield (pixels * np.uint16(257) if pixels.itemsize < dtype.itemsize else pixels)[None]


def find(path: Path, source: str, split: str = TRAIN, label: str = "") -> Stored:
    """Reads the header."""
    with files.reading(path), _opened(str(path)) as image:
        if getattr(image, "is_animated", False) and image.format != "MPO":
            raise ValueError("it has several pages or frames: save one picture a file")
        limits.check_picture(image.size[::-1], str(path))
        mode, dtype = _mode(image), _dtype(image)
        # A TIFF's size is already upright, and a PNG would be decoded to look for late EXIF data.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        turned = orientation in TURNED and image.format != "TIFF"
        size = image.size if turned else image.size[::-1]
    shape = (1, *size, Image.getmodebands(mode))
    blocks = functools.partial(_blocks, str(path))
    return Stored(str(path), shape, dtype, blocks, split, (label,), (source,))
