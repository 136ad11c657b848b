"""Cuts the neighbour graph of some points into clusters, and scores each number of them.

A cluster's conductance is the share of its edges' weight that leaves it. The normalised cut is the
sum of the conductances (Shi and Malik, 2000), and every cut here tries to make it small.
"""

import functools

import numpy as np
from scipy import linalg
from scipy.cluster import hierarchy
from scipy.sparse import csgraph
from sklearn.metrics import pairwise_distances

from common.graph import spectral
from grouping.graph import edges

MOST_SPECTRAL = 100  # More clusters than this come from Ward's method, which is far quicker there.
SPECTRUM_SIZES = 32, MOST_SPECTRAL + 1
ALWAYS_TRIED = 30  # Every count up to this is tried, and beyond it those at the widest eigengaps.
WIDEST_GAPS = 8
LEAST_MEAN_SIZE = 5  # No count is tried that would make the clusters smaller on average.
SILHOUETTE_POINTS = 2000
CLEAR = 2 / 3  # Clear clusters have at most this share of the conductance that noise would have.


def _numbered(clusters: np.ndarray) -> np.ndarray:
    return np.unique(clusters, return_inverse=True)[1]


def _conductances(links: np.ndarray) -> np.ndarray:
    return 1 - links.diagonal() / links.sum(axis=1)


def _leaks(links: np.ndarray) -> np.ndarray:
    """Returns the clusters' mean conductance, both plain and weighted by their sizes."""
    return np.array([_conductances(links).mean(), 1 - links.trace() / links.sum()])


def _modularity(links: np.ndarray) -> float:
    """Returns the share of the weight that stays within the clusters, less that by chance."""
    return float(np.sum(links.diagonal() / links.sum() - (links.sum(axis=1) / links.sum()) ** 2))


def _fall_in_normalised_cut(links: np.ndarray) -> np.ndarray:
    """Returns how much the normalised cut falls if two parts join, up to a constant: [P, P]."""
    volumes, inner = links.sum(axis=1), links.diagonal()
    joined = (inner[:, None] + inner + 2 * links) / (volumes[:, None] + volumes)
    return joined - (inner / volumes)[:, None] - inner / volumes


def _rounded(vectors: np.ndarray) -> np.ndarray:
    """Turns k eigenvectors [N, k] into k clusters [N], with no random start.

    Pivoted QR picks a point in each cluster (Damle, Minden and Ying, 2019), and spherical k-means
    then refines the result.
    """
    count = vectors.shape[1]
    pivots = linalg.qr(vectors.T, mode="r", pivoting=True)[1][:count]
    left, _, right = linalg.svd(vectors[pivots].T)
    clusters = np.abs(vectors @ (left @ right)).argmax(axis=1)
    directions = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
    for _ in range(10):
        sums = spectral.one_hot(clusters, count).T @ directions
        means = sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-12)
        moved = (directions @ means.T).argmax(axis=1)
        if (moved == clusters).all() or len(np.unique(moved)) < count:
            break
        clusters = moved
    return _numbered(clusters)


def _ward(points: np.ndarray, count: int) -> np.ndarray:
    """Cuts Ward's tree into exactly `count` clusters [N]."""
    tree = hierarchy.ward(points)
    tree[:, 2] = np.arange(len(tree))  # Equal heights would make the count unreachable.
    return hierarchy.fcluster(tree, count, "maxclust") - 1


class Cuts:
    """The cuts of distinct points [N, D], which must come in a random order.

    Each point stands for `counts` [N] equal rows, or else for one. Eigenvectors are computed in
    sets of the `spectrum_sizes`.
    """

    def __init__(
        self,
        points: np.ndarray,
        counts: np.ndarray | None = None,
        spectrum_sizes: tuple[int, ...] = SPECTRUM_SIZES,
    ) -> None:
        self._points, self._sizes = points, spectrum_sizes
        self.graph = edges.of(points, np.ones(len(points)) if counts is None else counts)
        self._islands = csgraph.connected_components(self.graph, directed=False)[1]
        self._spectra: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._made: dict[int, np.ndarray] = {}  # The gallery asks again for cuts that were scored.

    def _spectrum(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the lowest eigenvalues [count] and their vectors [N, count].

        They vary slightly with how many are computed together. That number depends on the count
        alone, so that a cut is the same whichever cuts were made before it.
        """
        size = min(len(self._points), *(size for size in self._sizes if size >= count))
        if size not in self._spectra:
            is_thin, random = self._points.shape[1] <= 3, np.random.default_rng(0)
            self._spectra[size] = spectral.spectrum(self.graph, size, random, is_thin)
        values, vectors = self._spectra[size]
        return values[:count], vectors[:, :count]

    def _links(self, clusters: np.ndarray) -> np.ndarray:
        return spectral.links_between(self.graph, _numbered(clusters))

    def _direct(self, count: int) -> np.ndarray:
        """Returns the plain spectral cut [N]."""
        if count == 1:
            return np.zeros(len(self._points), int)
        if count <= self._islands.max() + 1:  # No edge need be cut, so the nearest islands join.
            members = spectral.one_hot(self._islands)
            means = members.T @ self._points / members.sum(axis=0)[:, None]
            return _ward(means, count)[self._islands]
        return _rounded(self._spectrum(count)[1])

    def into(self, count: int) -> np.ndarray:
        """Returns `count` clusters [N]: the direct cut, or a finer one merged if that cuts less.

        The direct cut can split a long or large cluster before it parts two small ones.
        """
        if count not in self._made:
            self._made[count] = self._best_cut(count)
        return self._made[count].copy()

    def _best_cut(self, count: int) -> np.ndarray:
        if count <= self._islands.max() + 1:
            return self._direct(count)
        if count > MOST_SPECTRAL or len(self._points) < 3 * count:
            return _ward(self._points, count)
        finer = _rounded(self._spectrum(min(2 * count + 2, SPECTRUM_SIZES[-1]))[1])
        merged = spectral.merged(self.graph, finer, count, _fall_in_normalised_cut)
        complete = [cut for cut in (self._direct(count), merged) if cut.max() + 1 == count]
        if not complete:
            return _ward(self._points, count)
        return min(complete, key=lambda cut: _conductances(self._links(cut)).sum())

    @functools.cached_property
    def _distances(self) -> np.ndarray:
        return pairwise_distances(np.float32(self._points[:SILHOUETTE_POINTS]))

    def silhouette(self, clusters: np.ndarray) -> float:
        """Returns the mean silhouette of clusters [N], from −1 to 1, on a sample of the points."""
        clusters = _numbered(clusters[:SILHOUETTE_POINTS])
        sizes, rows = np.bincount(clusters), np.arange(len(clusters))
        if len(sizes) < 2:
            return 0.0
        means = (spectral.one_hot(clusters).T @ self._distances).T / sizes  # [N, count]
        own = means[rows, clusters] * sizes[clusters] / np.maximum(sizes[clusters] - 1, 1)
        means[rows, clusters] = np.inf
        other = means.min(axis=1)
        scores = (other - own) / np.maximum(np.maximum(own, other), 1e-30)
        return float(np.mean(scores * (sizes[clusters] > 1)))

    def modularity_score(self, count: int) -> float:
        """Adds the silhouette and the modularity of the cut into `count` clusters."""
        clusters = self.into(count)
        return self.silhouette(clusters) + _modularity(self._links(clusters))

    def eigengap_score(self, count: int) -> float:
        """Adds the silhouette, which sees round clusters, to the graph's evidence for any shape.

        That evidence is the modularity, times how far the direct cut's mean conductance lies below
        the next eigenvalue, which is about the conductance of any further cut.
        """
        clusters = self._direct(count)
        links = self._links(clusters)
        has_next = count <= min(MOST_SPECTRAL, len(self._points) - 1)
        next_value = self._spectrum(count + 1)[0][-1] if has_next else 1.0
        gap = 1 - (_conductances(links).mean() + 1e-9) / (next_value + 1e-9)
        return self.silhouette(clusters) + 2 * _modularity(links) * max(gap, 0)

    def counts_to_try(self, most: int) -> list[int]:
        """Returns the numbers of clusters that are worth scoring, up to `most`."""
        islands = min(self._islands.max() + 1, most)
        if islands > MOST_SPECTRAL:
            return [int(islands)]
        largest = int(np.clip(len(self._points) // LEAST_MEAN_SIZE, 2, MOST_SPECTRAL))
        gaps = np.diff(np.cbrt(self._spectrum(largest + 1)[0].clip(0)))  # Entry i is that of i + 1.
        widest = np.argsort(-gaps[ALWAYS_TRIED:])[:WIDEST_GAPS] + ALWAYS_TRIED + 1
        return [*range(2, min(largest, ALWAYS_TRIED) + 1), *sorted(widest.tolist())]

    def is_clear(self, clusters: np.ndarray) -> bool:
        """Tells whether the clusters are better separated than those of a single Gaussian blob.

        The blob has as many points and the same covariance, and is cut into as many clusters. The
        weighted conductance keeps small, clean clusters from vouching for the parts of a large one.
        """
        count, leaks = clusters.max() + 1, _leaks(self._links(clusters))
        if not 1 < count <= MOST_SPECTRAL or len(self._points) < 3 * count:
            return self.silhouette(clusters) > 0.25
        if leaks.max() < 1e-9 and self._points.shape[1] > 1:
            return True  # A blob never falls apart into islands, unless it is a line.
        spreads = linalg.svdvals(self._points - self._points.mean(axis=0))
        points = np.random.default_rng(0).normal(0, spreads, (len(clusters), len(spreads)))
        blob = Cuts(points, np.ones(len(points), np.float32), (count,))  # It is cut only once.
        return bool(np.all(leaks < CLEAR * _leaks(blob._links(blob._direct(count)))))
