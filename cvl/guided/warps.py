"""Random warps: an affine map and a smooth bend, with the image's own background around it."""

import math

import numpy as np
from keras import ops

from common.backend.xla import Tensor, barrier
from cvl.guided import cells

# The most that a warp of strength 1 does, either way.
ROTATION = math.radians(15)
LOG_SCALE = 0.12  # Of each axis.
SHEAR = 0.1
SHIFT = 0.07  # As a share of the side, like BEND.
BEND = 0.12  # At each of KNOTS × KNOTS points, whose moves are blended.
KNOTS = 4
AMOUNTS = 6 + 2 * KNOTS**2  # This many random numbers define one warp.


def backgrounds(pixels: np.ndarray) -> np.ndarray:
    """Returns the median colour [N, C] on the border of each stored image [N, H, W, C]."""
    border = np.concatenate([pixels[:, 0], pixels[:, -1], pixels[:, :, 0], pixels[:, :, -1]], 1)
    return np.sort(border, axis=1)[:, border.shape[1] // 2].copy()


def positions(amounts: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Returns the column and row [B, H·W] that each pixel shows, for amounts [B, AMOUNTS]."""
    rows, columns = np.indices((height, width), np.float32).reshape(2, -1)
    bends = cells.weights(height, width, KNOTS, 0.7)
    centre = (width - 1) / 2, (height - 1) / 2
    affine = [columns - centre[0], rows - centre[1], np.ones_like(rows)]
    basis = np.vstack([*affine, bends / bends.sum(axis=0)])  # [3 + KNOTS², H·W]

    angle, scale_x, scale_y, shear, *shifts = ops.split(amounts[:, :6], 6, axis=1)
    cos, sin, shear = ops.cos(ROTATION * angle), ops.sin(ROTATION * angle), SHEAR * shear
    scale_x, scale_y = ops.exp(LOG_SCALE * scale_x), ops.exp(LOG_SCALE * scale_y)
    matrix = (
        (scale_x * (cos + shear * sin), scale_y * (shear * cos - sin)),
        (scale_x * (sin + shear * cos), scale_y * (cos - shear * sin)),
    )
    knots = ops.split(amounts[:, 6:], 2, axis=1)

    def along(axis: int, side: int) -> Tensor:
        moves = centre[axis] + SHIFT * side * shifts[axis], BEND * side * knots[axis]
        return barrier(ops.matmul(barrier(ops.concatenate([*matrix[axis], *moves], 1)), basis))

    return along(0, width), along(1, height)


def resample(images: Tensor, columns: Tensor, rows: Tensor) -> Tensor:
    """Reads images [B, H, W, C] bilinearly at positions [B, H·W]. Outside, they are zero."""
    _, height, width, channels = images.shape
    # A frame of zeros takes every position outside, and the pixel after it.
    framed = ops.pad(images, ((0, 0), (1, 2), (1, 2), (0, 0)))
    framed, line = barrier(ops.reshape(framed, (-1, channels))), width + 3
    x, y = ops.clip(columns + 1, 0, width + 1), ops.clip(rows + 1, 0, height + 1)
    left, top = ops.floor(x), ops.floor(y)
    first = ops.arange(ops.shape(images)[0], dtype="int32")[:, None] * (line * (height + 3))
    corner = barrier(first + ops.cast(top, "int32") * line + ops.cast(left, "int32"))
    a, b, c, d = (ops.take(framed, corner + step, axis=0) for step in (0, 1, line, line + 1))
    right, below = (x - left)[..., None], (y - top)[..., None]
    upper, lower = a + (b - a) * right, c + (d - c) * right
    return ops.reshape(barrier(upper + (lower - upper) * below), (-1, height, width, channels))


def warp(images: Tensor, background: Tensor, amounts: Tensor) -> Tensor:
    """Warps images [B, H, W, C], and fills what comes into view with their background [B, C]."""
    background = background[:, None, None]
    return (
        resample(images - background, *positions(barrier(amounts), *images.shape[1:3])) + background
    )
