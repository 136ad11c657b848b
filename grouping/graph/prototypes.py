"""Summarises clustered points by prototypes, so that a model can place new points without them."""

import numpy as np

from common.graph import spectral

MOST_MEMBERS = 5  # A prototype is the mean of three to five near points, if its cluster has three.


def _halves(points: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Splits the rows at a wide gap along their main direction, into parts of three or more."""
    offsets = points[rows] - points[rows].mean(axis=0)
    direction = offsets[np.einsum("nd,nd->n", offsets, offsets).argmax()]
    for _ in range(2):  # Power iteration turns it towards the first principal component.
        direction = offsets.T @ (offsets @ direction)
        direction /= np.abs(direction).max() or 1
    order = np.argsort(positions := offsets @ direction, kind="stable")
    margin = max(3, len(rows) // 3)
    gaps = np.diff(positions[order])[margin - 1 : len(rows) - margin]
    return np.split(rows[order], [margin + gaps.argmax()])


def of_clusters(points: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns prototypes [P, D] of points [N, D], and the cluster [P] of each."""
    order = np.argsort(clusters, kind="stable")
    waiting = np.split(order, np.flatnonzero(np.diff(clusters[order])) + 1)
    cells, owners = np.empty(len(points), int), list[int]()
    while waiting:
        if len(rows := waiting.pop()) > MOST_MEMBERS:
            waiting += _halves(points, rows)
        else:
            cells[rows] = len(owners)
            owners.append(clusters[rows[0]])
    members = spectral.one_hot(cells)
    return members.T @ points / members.sum(axis=0)[:, None], np.array(owners)
