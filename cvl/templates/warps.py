"""Warps of images: an affine map and a smooth bend.

A *warp* [2, TERMS] holds, for the rows and then for the columns, the weights of three affine terms
and of a Gaussian bump at each of KNOTS × KNOTS knots. A warp of zeros changes nothing. A *place*
[2] is a row and a column, in pixels.
"""

import functools

import numpy as np
from keras import ops

from common.backend.xla import Tensor, barrier, together

AFFINE = 3
KNOTS = 4
TERMS = AFFINE + KNOTS**2
BUMP_WIDTH = 0.35  # As a share of half the side.
INVERSE_ITERATIONS = 12


@functools.cache
def grid(height: int, width: int) -> np.ndarray:
    """Returns the place [2, H·W] of every pixel."""
    return np.indices((height, width), np.float32).reshape(2, -1)


@functools.cache
def basis(height: int, width: int) -> np.ndarray:
    """Returns how far each term of a warp moves each pixel [TERMS, H·W]."""
    half = (np.array([[height], [width]]) - 1) / 2
    centred = grid(height, width) - half
    knots = np.linspace(-0.75, 0.75, KNOTS)[np.indices((KNOTS, KNOTS)).reshape(2, -1, 1)]
    distances = np.square((centred / np.maximum(half, 1))[:, None] - knots).sum(axis=0)
    bumps = np.exp(-distances / (2 * BUMP_WIDTH**2))
    moves = half.mean() * np.vstack([np.ones(height * width), bumps / bumps.sum(axis=0)])
    return np.vstack([centred, moves]).astype(np.float32)


def places(
    warps: Tensor, height: int, width: int, pixels: np.ndarray | slice = slice(None)
) -> list[Tensor]:
    """Returns the rows and the columns [N, P] that some `pixels` show under warps [N, 2, TERMS]."""
    moves, start = basis(height, width)[:, pixels], grid(height, width)[:, pixels]
    return [barrier(ops.matmul(barrier(warps[:, i]), moves)) + start[i] for i in range(2)]


def sample(images: Tensor, which: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Reads images [M, H, W, C] bilinearly, and returns their values [N, C, P].

    Row n of `rows` and `columns` [N, P] holds places in image `which[n]`. A place outside the
    image shows its border.
    """
    _, height, width, channels = images.shape
    padded = ops.pad(images, ((0, 0), (0, 1), (0, 1), (0, 0)))  # It only ever gets the weight 0.
    line = width + 1
    y, x = ops.clip(rows, 0, height - 1), ops.clip(columns, 0, width - 1)
    top, left = ops.cast(y, "int32"), ops.cast(x, "int32")
    (corner,) = together([(ops.cast(which, "int32")[:, None] * (height + 1) + top) * line + left])
    below, right = y - ops.cast(top, "float32"), x - ops.cast(left, "float32")
    values = []
    for channel in range(channels):  # XLA gathers single numbers far faster than short rows.
        plane = barrier(ops.reshape(padded[..., channel], (-1,)))
        a, b, c, d = (barrier(ops.take(plane[step:], corner)) for step in (0, 1, line, line + 1))
        upper, lower = a + (b - a) * right, c + (d - c) * right
        values.append(upper + (lower - upper) * below)
    return ops.stack(values, axis=1)


def affine_part(warps: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the affine map that comes closest to each warp [B, 2, TERMS], bend included.

    Each pixel counts with its weight [B, H, W]. The map takes the point that the template's middle
    lands on, and its neighbours, to the template: its results are the matrix [B, 2, 2] from the
    template to the image, and the offset [B, 2] of that point from the image's middle.
    """
    _, height, width = weights.shape
    centred = basis(height, width)[:2]
    terms = np.vstack([centred, np.ones_like(centred[:1])])  # [3, P]
    shown = centred + ops.einsum("bit,tp->bip", warps, basis(height, width))  # [B, 2, P]
    weighted = ops.reshape(weights, (-1, 1, height * width)) * terms  # [B, 3, P]
    # The ridge settles an axis that has one pixel, by leaving it as it is.
    normal = ops.einsum("bip,jp->bij", weighted, terms) + 1e-4 * np.eye(3, dtype="float32")
    moments = ops.einsum("bip,bjp->bij", weighted, shown) + 1e-4 * np.eye(3, 2, dtype="float32")
    fitted = ops.solve(normal, moments)  # [B, 3, 2]
    (a, c), (b, d) = (ops.unstack(fitted[:, i], axis=1) for i in range(2))
    determinant = a * d - b * c
    determinant = ops.where(ops.abs(determinant) < 1e-3, 1e-3, determinant)
    matrix = ops.reshape(ops.stack([d, -b, -c, a], axis=1) / determinant[:, None], (-1, 2, 2))
    return matrix, -ops.einsum("bij,bj->bi", matrix, fitted[:, 2])


def inverse(warps: Tensor, matrix: Tensor, height: int, width: int) -> Tensor:
    """Returns the places [B, 2, H·W] in the image that show each pixel of the template.

    A bend has no inverse in closed form. So each iteration moves the places by half of what the
    `matrix` of `affine_part` says would correct them.
    """
    target = grid(height, width)
    moves = ops.einsum("bit,tp->bpi", warps[..., AFFINE:], basis(height, width)[AFFINE:])
    moves, own = ops.reshape(moves, (-1, height, width, 2)), ops.arange(ops.shape(warps)[0])
    middle, shift = target[:, -1:] / 2, warps[..., 2:AFFINE] * basis(height, width)[2, 0]
    found = ops.zeros_like(warps[..., :1]) + target
    for _ in range(INVERSE_ITERATIONS):
        affine = found + ops.matmul(warps[..., :2], found - middle) + shift
        shown = affine + sample(moves, own, found[:, 0], found[:, 1])
        found = found + 0.5 * ops.matmul(matrix, target - shown)
    return found
