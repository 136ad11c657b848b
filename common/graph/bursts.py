"""Finds bursts: small sets of nearly equal images, such as the frames of a video.

They would fill each other's lists of neighbours, and the graph would fall apart into them. So a
graph counts each burst once.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

STEP = 1.05
RADII = 0.75 / STEP ** np.arange(60, -1, -1)  # As shares of the usual distance between two images.
MANY = 10  # Fewer images than this can stand apart by chance, so they need a wider gap.


def groups(
    points: np.ndarray, distances: np.ndarray, neighbours: np.ndarray, most: int
) -> np.ndarray:
    """Returns a number [N] that the points of a burst share, given their neighbours [N, K].

    Short links join the points of a burst, and a gap surrounds it. A set of more than `most`
    points is a cluster, not a burst.
    """
    size, rows = len(points), np.indices(neighbours.shape)[0]
    usual = np.median(np.linalg.norm(points - np.roll(points, size // 2, axis=0), axis=1))
    bursts, counts, steps = np.arange(size), np.ones(size), np.zeros(size)
    for level, radius in enumerate(usual * RADII, 1):
        short = distances <= radius
        links = sparse.csr_array((short[short], (rows[short], neighbours[short])), (size, size))
        _, joined = csgraph.connected_components(links, directed=False)
        before, counts = counts, np.bincount(joined)[joined]
        steps = np.where(counts == before, steps + 1, 0)
        apart = (counts <= most) & (steps >= np.clip(2.4 * MANY // counts, 2, 10))
        # Many copies list no other neighbour, so two such groups would seem to stand apart too.
        _, first, sizes = np.unique(bursts, return_index=True, return_counts=True)
        apart &= np.bincount(joined[first[sizes >= MANY]], minlength=size)[joined] < 2
        bursts = np.where(apart, level * size + joined, bursts)
    return bursts
