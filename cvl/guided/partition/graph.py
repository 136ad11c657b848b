"""The exact nearest-neighbour graph. Its time is quadratic in the images, and its memory linear."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors


def nearest(vectors: np.ndarray, count: int) -> np.ndarray:
    """The rows [N, count] of each vector's nearest others by Euclidean distance, nearest first."""
    points = vectors / (max(vectors.max(), -vectors.min()) or np.float32(1))
    points -= points.mean(axis=0, dtype=np.float64)  # An offset would swamp the differences.
    search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points)
    return search.kneighbors(return_distance=False)


def of_vectors(vectors: np.ndarray, neighbours: int) -> sparse.csr_array:
    """Symmetric weights [N, N]. Each image gives the edge to its r-th nearest a weight of 1/r."""
    size, count = len(vectors), min(neighbours, len(vectors) - 1)
    weights = np.tile(1 / np.arange(1, count + 1, dtype=np.float32), size)
    starts = np.arange(size + 1) * count
    edges = sparse.csr_array((weights, nearest(vectors, count).ravel(), starts), (size, size))
    return edges + edges.T
