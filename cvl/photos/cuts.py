"""Cuts the neighbour graph of some points into clusters, and finds how many there are."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from common.neighbours import nearest
from cvl.guided.partition import cut, graph

NEIGHBOURS = 15
SCORED = 3000  # The points whose distances the silhouette takes, which is quadratic in them.
COUNTS = (*range(2, 31), 33, 36, 40, 45, 50, 55, 60, 70, 80, 90, 100)
LEAST_SIZE = 4  # The mean size of a cluster, below which no count is tried.
FINER = (1.5, 2, 3)  # Parts for each cluster, in the cuts that are merged.
CLEARLY = 1.15  # Such a cut must have this many times the direct cut's silhouette.


def _merged(points: np.ndarray, parts: np.ndarray, count: int) -> np.ndarray:
    """Joins the two parts [N] with the nearest means, whatever their sizes, down to `count`."""
    parts = np.unique(parts, return_inverse=True)[1]
    sizes, clusters = np.bincount(parts), np.arange(parts.max() + 1)
    means = np.stack([points[parts == part].mean(axis=0) for part in clusters])
    while len(means) > count:
        distances = pairwise_distances(means) + np.diag(np.full(len(means), np.inf))
        kept, gone = sorted(np.unravel_index(distances.argmin(), distances.shape))
        means[kept] = np.average(means[[kept, gone]], 0, sizes[[kept, gone]])
        sizes[kept] += sizes[gone]
        means, sizes = np.delete(means, gone, 0), np.delete(sizes, gone)
        clusters = np.where(clusters == gone, kept, clusters - (clusters > gone))
    return clusters[parts]


class Cuts:
    """Of distinct points [N, D] in a random order."""

    def __init__(self, points: np.ndarray, seed: int) -> None:
        self._points, self._seed = points, seed
        neighbours = int(np.clip(len(points) ** 0.5 / 2, 3, NEIGHBOURS))
        self._graph = graph.of_neighbours(nearest(points, neighbours)[1])
        self._distances = pairwise_distances(points[:SCORED])
        np.fill_diagonal(self._distances, 0)
        self._spectrum = np.empty((len(points), 0))

    def score(self, clusters: np.ndarray) -> float:
        """The silhouette of clusters [N], from −1 to 1. It needs no labels."""
        clusters = clusters[:SCORED]
        if not 1 < len(np.unique(clusters)) < len(clusters):
            return 0.0
        return float(silhouette_score(self._distances, clusters, metric="precomputed"))

    def direct(self, count: int, starts: int = 10) -> np.ndarray:
        """A spectral cut [N] (Ng, Jordan and Weiss, 2002)."""
        if count > self._spectrum.shape[1]:
            self._spectrum = cut.spectrum(self._graph, count, np.random.default_rng(self._seed))
        return self._parts(normalize(self._spectrum[:, :count]), count, starts)

    def _parts(self, points: np.ndarray, count: int, starts: int) -> np.ndarray:
        with threadpool_limits(1, "openmp"):  # Threads would add up the means in any order.
            return KMeans(count, n_init=starts, random_state=self._seed).fit_predict(points)

    def best(self, count: int) -> np.ndarray:
        """The direct cut [N], unless a finer one, merged, is clearly better.

        A direct cut can split a large class before it parts a small one from its neighbour.
        """
        sizes = sorted({min(round(count * share), len(self._points)) for share in FINER})
        # The graph cannot see a class of fewer points than it has neighbours, and k-means can.
        cuts = [
            *(self.direct(size, 2) for size in sizes[::-1]),
            self._parts(self._points, sizes[-1], 1),
        ]
        finer = [_merged(self._points, parts, count) for parts in cuts]
        direct, other = self.direct(count), max(finer, key=self.score)
        margin = (CLEARLY - 1) * abs(score := self.score(direct))
        return other if self.score(other) > score + margin else direct

    def by_count(self) -> dict[int, float]:
        """The silhouette of the direct cut, for each count that is tried."""
        counts = [count for count in COUNTS if count <= max(2, len(self._points) // LEAST_SIZE)]
        return dict(sorted((count, self.score(self.direct(count, 2))) for count in counts[::-1]))
