"""Many small images as one."""

import io
import math

import numpy as np
from PIL import Image


def tile(images: np.ndarray, gap: int = 1) -> np.ndarray:
    """Lays out 8-bit images [rows, columns, H, W, C] with `gap` white pixels between them."""
    padded = np.pad(images, ((0, 0), (0, 0), (0, gap), (0, gap), (0, 0)), constant_values=255)
    rows, columns, height, width, channels = padded.shape
    sheet = padded.swapaxes(1, 2).reshape(rows * height, columns * width, channels)
    return sheet[: rows * height - gap, : columns * width - gap]


def sprite(images: np.ndarray) -> np.ndarray:
    """Lays out 8-bit images [count, H, W, C] row by row on a square grid, without gaps."""
    side = math.ceil(math.sqrt(len(images)))
    return tile(np.resize(images, (side, side, *images.shape[1:])), gap=0)


def to_png(image: np.ndarray) -> bytes:
    """Encodes an 8-bit image [H, W, C] as a PNG."""
    file = io.BytesIO()
    Image.fromarray(image.squeeze(-1) if image.shape[-1] == 1 else image).save(file, "png")
    return file.getvalue()
