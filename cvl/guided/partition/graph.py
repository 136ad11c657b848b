"""The exact nearest-neighbour graph. Its time is quadratic in the images, and its memory linear."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors


def centred(vectors: np.ndarray) -> np.ndarray:
    """With the same neighbours, but no scale or offset that would swamp the differences."""
    points = vectors / (max(vectors.max(), -vectors.min()) or np.float32(1))
    points -= points.mean(axis=0, dtype=np.float64)
    return points


def nearest(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances and the rows [N, count] of each point's nearest others, nearest first."""
    search = NearestNeighbors(n_neighbors=min(count, len(points) - 1), algorithm="brute")
    return search.fit(points).kneighbors()


def among(kept: np.ndarray, points: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The neighbours of the `kept` rows among themselves. Only lists that lose one are redone."""
    places = np.full(len(points), -1)
    places[kept] = np.arange(len(kept))
    found = places[neighbours[kept, : len(kept) - 1]]
    if len(lost := np.flatnonzero((found < 0).any(axis=1))):
        search = NearestNeighbors(n_neighbors=found.shape[1] + 1, algorithm="brute")
        nearest = search.fit(points[kept]).kneighbors(points[kept[lost]], return_distance=False)
        itself_last = np.argsort(nearest == lost[:, None], axis=1, kind="stable")
        found[lost] = np.take_along_axis(nearest, itself_last, 1)[:, :-1]
    return found


def of_neighbours(neighbours: np.ndarray) -> sparse.csr_array:
    """Symmetric weights [N, N]. Each image gives the edge to its r-th nearest a weight of 1/r."""
    size, count = neighbours.shape
    weights = np.tile(1 / np.arange(1, count + 1, dtype=np.float32), size)
    edges = sparse.csr_array(
        (weights, neighbours.ravel(), np.arange(size + 1) * count), (size, size)
    )
    return edges + edges.T
