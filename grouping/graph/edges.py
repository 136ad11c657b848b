"""Links each point to its nearest neighbours, in the graph that is then cut."""

import numpy as np
from scipy import sparse

from common.graph import neighbours
from common.graph.space import SMALLEST_GROUP

FEWEST_NEIGHBOURS, MOST_NEIGHBOURS = 5, 15
ROUNDED = 5  # A column is rounded if this many points share each of its values, on average.
JUMP = 2  # A neighbour lies across a gap if it is this many times as far as the one before it.


def _step(column: np.ndarray) -> float:
    """Returns the step to which a column is rounded, or 0."""
    values = np.unique(column)
    return np.diff(values).min() if 1 < len(values) <= len(column) / ROUNDED else 0.0


def _unrounded(points: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Moves points [N, D] at random, by up to half the step to which each column is rounded.

    A point would otherwise find all its neighbours at its own age or rating, and the graph would
    fall apart into one slice for each value. The mean of `counts` [N] equal rows moves less.
    """
    steps = np.array([_step(column) for column in points.T])
    shifts = np.random.default_rng(0).uniform(-0.5, 0.5, points.shape) * steps
    return points + shifts / np.sqrt(counts)[:, None]


def _is_across_a_gap(points: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Marks the neighbours [N, K] that a point lists only because its own cluster is too small."""
    radius = np.median(np.linalg.norm(points - np.median(points, axis=0), axis=1))
    jumps = distances > np.maximum(JUMP * np.roll(distances, 1, axis=1), radius)
    jumps[:, : SMALLEST_GROUP - 1] = False
    return jumps.cumsum(axis=1) > 0


def of(points: np.ndarray, counts: np.ndarray) -> sparse.csr_array:
    """Returns the symmetric weights [N, N] of points [N, D], which stand for `counts` [N] rows.

    An edge counts once for each pair of rows that it joins.
    """
    degree = int(np.clip(len(points) ** 0.5 / 2, FEWEST_NEIGHBOURS, MOST_NEIGHBOURS))
    degree = max(1, min(degree, len(points) // 3))
    distances, nearest = neighbours.nearest(_unrounded(points, counts), degree)
    pairs = counts[:, None] * counts[nearest]
    return neighbours.graph_of(nearest, pairs * ~_is_across_a_gap(points, distances))
