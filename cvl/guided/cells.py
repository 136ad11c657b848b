"""A coarse grid of overlapping cells on an image, which pools gradients and bends warps."""

import numpy as np


def weights(height: int, width: int, count: int, spread: float) -> np.ndarray:
    """Returns the Gaussian weight [count², H·W] of each pixel in each cell.

    `spread` is in cells.
    """

    def along(size: int) -> np.ndarray:
        places = (np.arange(size) + 0.5) * count / size - 0.5
        return np.exp(-0.5 * ((places - np.arange(count)[:, None]) / spread) ** 2)

    bells = np.kron(along(height), along(width))
    return np.where(bells > 1e-12, bells, 0).astype(np.float32)  # Subnormal numbers are slow.
