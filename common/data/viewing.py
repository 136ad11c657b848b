"""A picture file as a person would see it: in 8-bit colour, at its own proportions."""

import io
import threading

import numpy as np
from PIL import Image

from common.data.pixels import scale, shaping
from common.data.readers import pictures
from common.data.stored import TRAIN

_READING = threading.Lock()  # Reading sets a switch of Pillow's that all threads share.


def as_rgb(pixels: np.ndarray) -> Image.Image:
    """Converts an image [H, W, C] of 8 or 16 bits to RGB, on a ground if it is transparent."""
    opaque = shaping.conform(pixels[None], (*pixels.shape[:2], 3))[0]
    if opaque.dtype != np.uint8:
        opaque = (opaque // 257).astype(np.uint8)
    return Image.fromarray(opaque if opaque.shape[2] == 3 else opaque[..., 0]).convert("RGB")


def read(path: str, least: int) -> Image.Image:
    """Reads a picture. It may come smaller than it is, with no side below `least`."""
    with _READING:
        contents = pictures.find([(path, path, TRAIN, "")], skip=True)
        for bad in contents.bad:
            raise pictures.BadPicture(*bad)
        pixels = next(contents.parts[0].blocks(least, shrinks_all=True))[0]
    if pixels.dtype != np.uint8:
        if not np.isfinite(pixels).all():
            raise pictures.BadPicture(path, "it has a pixel that is NaN or infinite")
        brightest, white = float(pixels.max()), scale.white_of_type(pixels.dtype) or 1
        # Deep pictures seldom fill their type's range: 12 bits in 16 would be nearly black.
        white = white if white / 8 < brightest <= white else brightest or 1
        pixels = np.rint(np.clip(pixels * np.float32(255 / white), 0, 255)).astype(np.uint8)
    return as_rgb(pixels)


def thumbnail(picture: Image.Image, side: int) -> bytes:
    """Shrinks `picture` in place to at most `side`, and returns it as a JPEG without metadata."""
    picture.thumbnail((side, side), Image.Resampling.LANCZOS)
    picture.save(file := io.BytesIO(), "jpeg", quality=82)
    return file.getvalue()
