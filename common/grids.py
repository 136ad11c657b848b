"""Many small images as one."""

import numpy as np


def tile(images: np.ndarray, gap: int = 1) -> np.ndarray:
    """Lays out 8-bit images [rows, columns, H, W, C] with `gap` white pixels between them."""
    padded = np.pad(images, ((0, 0), (0, 0), (0, gap), (0, gap), (0, 0)), constant_values=255)
    rows, columns, height, width, channels = padded.shape
    sheet = padded.swapaxes(1, 2).reshape(rows * height, columns * width, channels)
    return sheet[: rows * height - gap, : columns * width - gap]
