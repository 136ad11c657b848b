"""How close a set of drawn images is to a set of real ones, given the features [N, F] of each."""

import numpy as np
from sklearn.metrics import pairwise_distances_chunked
from sklearn.neighbors import NearestNeighbors

NEIGHBOURS = 3  # An image's neighbourhood, for precision and recall, reaches this many others.
MEGABYTES = 64  # Of distances at a time.


def frechet_distance(real: np.ndarray, drawn: np.ndarray) -> float:
    """Returns ‖Δm‖² + tr(A + B − 2√(AB)) for the two sets' means and covariances, as FID does."""
    a, b = (np.atleast_2d(np.cov(x, rowvar=False)) for x in (real, drawn))
    gap = real.mean(axis=0, dtype=float) - drawn.mean(axis=0, dtype=float)
    # Dead features make A and B singular, where a matrix square root fails and this does not.
    shared = np.sqrt(np.linalg.eigvals(a @ b).real.clip(0)).sum()
    return max(0.0, float(gap @ gap + a.trace() + b.trace() - 2 * shared))


def share_within(points: np.ndarray, cloud: np.ndarray) -> float:
    """Returns the share of points that are as near to a member of the cloud as its third neighbour
    is.
    """
    points, cloud = points.astype(float), cloud.astype(float)
    radii = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(cloud).kneighbors()[0][:, -1]
    inside = pairwise_distances_chunked(
        points,
        cloud,
        reduce_func=lambda distances, _: (distances <= radii).any(axis=1),
        working_memory=MEGABYTES,
    )
    return float(np.concatenate(list(inside)).mean())


def compare(real: np.ndarray, drawn: np.ndarray) -> dict[str, float]:
    """Scores samples. Precision falls if they look unreal, and recall if they lack variety."""
    return {
        "frechet": frechet_distance(real, drawn),
        "precision": share_within(drawn, real),
        "recall": share_within(real, drawn),
    }
