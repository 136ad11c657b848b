"""The nearest-neighbour graph."""

import numpy as np
from scipy import sparse

from common.neighbours import nearest


def centred(vectors: np.ndarray) -> np.ndarray:
    """With the same neighbours, but no scale or offset that would swamp the differences."""
    points = vectors / (max(vectors.max(), -vectors.min()) or np.float32(1))
    points -= points.mean(axis=0, dtype=np.float64)
    return points


def among(kept: np.ndarray, points: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The neighbours of the `kept` rows among themselves. Only lists that lose one are redone."""
    places = np.full(len(points), -1)
    places[kept] = np.arange(len(kept))
    found = places[neighbours[kept, : len(kept) - 1]]
    if len(lost := np.flatnonzero((found < 0).any(axis=1))):
        found[lost] = nearest(points[kept], found.shape[1], lost)[1]
    return found


def of_neighbours(neighbours: np.ndarray) -> sparse.csr_array:
    """Symmetric weights [N, N]. Each image gives the edge to its r-th nearest a weight of 1/r."""
    size, count = neighbours.shape
    weights = np.tile(1 / np.arange(1, count + 1, dtype=np.float32), size)
    edges = sparse.csr_array(
        (weights, neighbours.ravel(), np.arange(size + 1) * count), (size, size)
    )
    return edges + edges.T
