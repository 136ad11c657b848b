"""Summarises clustered points by prototypes, so that a model can place new points without them."""

import numpy as np

from common.graph import spectral

MOST_MEMBERS = 5  # A prototype is the mean of three to five near points, if its cluster has three.


def _largest_in_each(cells: np.ndarray, values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Returns the place [C] of the first largest of the values [N] in each of the sorted cells."""
    is_largest = values == np.maximum.reduceat(values, starts)[cells]
    return np.minimum.reduceat(np.where(is_largest, np.arange(len(cells)), len(cells)), starts)


def _second_halves(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Splits every cell at a wide gap along its main direction, into parts of three or more.

    `cells` [N] are sorted and count from 0. It returns the places of the points beyond the gaps.
    """
    sizes, members = np.bincount(cells), spectral.one_hot(cells).T
    starts = np.cumsum(sizes) - sizes
    offsets = points - (members @ points / sizes[:, None])[cells]

    def along(directions: np.ndarray) -> np.ndarray:
        return np.einsum("nd,nd->n", offsets, directions)

    directions = offsets[_largest_in_each(cells, along(offsets), starts)]  # [C, D]
    for _ in range(2):  # Power iteration turns each towards the first principal component.
        directions = members @ (offsets * along(directions[cells])[:, None])
        directions /= np.maximum(np.abs(directions).max(axis=1, keepdims=True), 1e-30)
    positions = along(directions[cells])
    order = np.lexsort((positions, cells))
    ranks, margins = np.arange(len(cells)) - starts[cells], np.maximum(3, sizes // 3)[cells]
    may_begin = (ranks >= margins) & (ranks <= sizes[cells] - margins)
    gaps = np.where(may_begin, np.diff(positions[order], prepend=0), -1)
    return order[np.arange(len(cells)) >= _largest_in_each(cells, gaps, starts)[cells]]


def of_clusters(points: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns prototypes [P, D] of points [N, D], and the cluster [P] of each."""
    _, firsts, cells = np.unique(clusters, return_index=True, return_inverse=True)
    while len(crowded := np.flatnonzero(np.bincount(cells)[cells] > MOST_MEMBERS)):
        crowded = crowded[np.argsort(cells[crowded], kind="stable")]
        numbers = np.unique(cells[crowded], return_inverse=True)[1]
        cells *= 2
        cells[crowded[_second_halves(points[crowded], numbers)]] += 1
        _, firsts, cells = np.unique(cells, return_index=True, return_inverse=True)
    members = spectral.one_hot(cells)
    return members.T @ points / members.sum(axis=0)[:, None], clusters[firsts]
