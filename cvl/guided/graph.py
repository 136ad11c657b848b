"""The exact nearest-neighbour graph. Its time is quadratic in the images, and its memory linear."""

import math

import numpy as np
from scipy import sparse

QUERIES = 128  # Images whose distances to all others are held at once.
GROUP = 32


def nearest(vectors: np.ndarray, count: int) -> np.ndarray:
    """The rows [N, count] of each vector's nearest others by Euclidean distance, nearest first.

    Selecting from all N distances would cost more than computing them. The nearest lie in the
    `count` groups whose own nearest are best, so only those groups are sorted.
    """
    size, groups = len(vectors), max(count, math.ceil(len(vectors) / GROUP))
    points = vectors / (max(vectors.max(), -vectors.min()) or np.float32(1))
    points -= points.mean(axis=0, dtype=np.float64)  # An offset would swamp the differences.
    # For one query q, ‖p − q‖²/2 is ‖p‖²/2 − ⟨p, q⟩ plus a constant.
    halves = np.einsum("nf,nf->n", points, points) / 2
    distances = np.full((QUERIES, GROUP * groups), np.inf, np.float32)
    found = np.empty((size, count), np.int32)
    for start in range(0, size, QUERIES):
        rows = np.arange(start, min(start + QUERIES, size))
        block = distances[: len(rows)]
        np.subtract(halves, points[rows] @ points.T, out=block[:, :size])
        block[rows - start, rows] = np.inf
        least = block.reshape(len(rows), GROUP, groups).min(axis=1)
        best = np.argpartition(least, count - 1, axis=1)[:, :count]
        members = (best[:, :, None] + groups * np.arange(GROUP)).reshape(len(rows), -1)
        order = np.argsort(np.take_along_axis(block, members, 1), axis=1)[:, :count]
        found[rows] = np.take_along_axis(members, order, 1)
    return found


def of_vectors(vectors: np.ndarray, neighbours: int) -> sparse.csr_array:
    """Symmetric weights [N, N]. Each image gives the edge to its r-th nearest a weight of 1/r."""
    size, count = len(vectors), min(neighbours, len(vectors) - 1)
    weights = np.tile(1 / np.arange(1, count + 1, dtype=np.float32), size)
    starts = np.arange(size + 1) * count
    edges = sparse.csr_array((weights, nearest(vectors, count).ravel(), starts), (size, size))
    return edges + edges.T
