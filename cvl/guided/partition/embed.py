"""Describes each image by a unit vector, so that near vectors are like images. Nothing is learnt
but a projection, and an image's contrast does not matter."""

import math
from collections.abc import Callable

import numpy as np
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from common.data.images import to_unit
from cvl.guided import cells
from cvl.guided.partition import colours

CELLS = 7  # Along each side.
COMPONENTS = 100
FITTED_VALUES = 16_000_000  # The projection is fitted on a sample with at most this many values.
BLOCK_VALUES = 100_000  # So that a block's many passes stay in the cache.


def _sobel(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the gradient [B, H, W] along x and along y, in each pixel's steepest channel."""
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), "edge")
    x, y = padded[:, :, 2:] - padded[:, :, :-2], padded[:, 2:] - padded[:, :-2]
    x, y = x[:, :-2] + 2 * x[:, 1:-1] + x[:, 2:], y[:, :, :-2] + 2 * y[:, :, 1:-1] + y[:, :, 2:]
    if images.shape[3] > 1:
        steepest = (x * x + y * y).argmax(axis=3, keepdims=True)
        x, y = np.take_along_axis(x, steepest, 3), np.take_along_axis(y, steepest, 3)
    return x[..., 0], y[..., 0]


def directions(images: np.ndarray) -> np.ndarray:
    """Writes each gradient as a sum along the two nearest of 8 directions: [B, 8, H, W].

    They are right, left, down and up, and then the diagonals.
    """
    x, y = _sobel(images)
    shared = np.minimum(abs(x), abs(y))
    straight = [np.maximum(signed - shared, 0) for signed in (x, -x, y, -y)]
    shared *= math.sqrt(2)
    diagonal = [shared * (a & b) for a in (x > 0, x < 0) for b in (y > 0, y < 0)]
    return np.stack(straight + diagonal, axis=1)


def _describer(kind: str, shape: tuple[int, ...]) -> Callable[[np.ndarray], np.ndarray]:
    if kind == "pixels":
        return lambda images: images.reshape(len(images), -1)
    pooling = cells.weights(shape[0], shape[1], CELLS, 0.5)
    pooling /= np.maximum(pooling.sum(axis=1, keepdims=True), 1e-12)

    def gradients(images: np.ndarray) -> np.ndarray:
        pooled = directions(images).reshape(-1, pooling.shape[1]) @ pooling.T
        return np.sqrt(pooled.reshape(len(images), -1))  # The root lets faint edges count.

    return gradients


def of_images(pixels: np.ndarray, kind: str, random: np.random.Generator) -> np.ndarray:
    """Maps stored images [N, H, W, C] to unit vectors [N, at most 100]."""
    describe = _describer(kind, pixels.shape[1:])
    step = max(1, BLOCK_VALUES // pixels[0].size)

    def described(rows: np.ndarray) -> np.ndarray:
        blocks = np.split(rows, range(step, len(rows), step))
        return normalize(np.concatenate([describe(to_unit(pixels[block])) for block in blocks]))

    order = random.permutation(len(pixels))
    most = max(COMPONENTS, FITTED_VALUES // described(order[:1]).size)
    sample, *others = np.split(order, range(most, len(order), most))
    fitted = described(sample)
    projection = PCA(min(COMPONENTS, *fitted.shape), random_state=random.integers(2**31))
    with np.errstate(invalid="ignore"):  # Equal images have no variance to share out.
        projection.fit(fitted)
    # Half whitened: the leading components do not drown the rest, and noise stays small.
    scale = (projection.explained_variance_ + 1e-9) ** -0.25
    vectors = np.empty((len(pixels), len(scale)), np.float32)
    vectors[sample] = projection.transform(fitted) * scale
    for rows in others:
        vectors[rows] = projection.transform(described(rows)) * scale
    return normalize(vectors, copy=False)


def with_colours(vectors: np.ndarray, pixels: np.ndarray, clusters: int) -> np.ndarray:
    """Adds columns that set groups of colours far apart, if the colours fall into groups."""
    if (groups := colours.groups(pixels, clusters)) is None:
        return vectors
    return np.hstack([vectors, 1.5 * np.eye(groups.max() + 1, dtype=np.float32)[groups]])
