"""The measures of Table 1 (Section IV-E). Labels are used here, and only to score."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn import metrics

SILHOUETTE_IMAGES = 5000  # Its time is quadratic.


def is_right(labels: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Marks the images [N] that the best one-to-one match of clusters to classes gets right."""
    counts = metrics.cluster.contingency_matrix(labels, clusters)
    is_matched = np.zeros(counts.shape, bool)
    is_matched[linear_sum_assignment(counts, maximize=True)] = True
    return is_matched[tuple(np.unique(x, return_inverse=True)[1] for x in (labels, clusters))]


def accuracy(labels: np.ndarray, clusters: np.ndarray) -> float:
    """Returns the accuracy (ACC) under that match."""
    return float(is_right(labels, clusters).mean())


def overlap(labels: np.ndarray, clusters: np.ndarray) -> dict[str, float]:
    """Returns ARI, and the normalised mutual information, which the paper calls V-measure."""
    return {
        "ari": float(metrics.adjusted_rand_score(labels, clusters)),
        "nmi": float(metrics.normalized_mutual_info_score(labels, clusters)),
    }


def structure(pixels: np.ndarray, clusters: np.ndarray) -> dict[str, float | None]:
    """Returns VRC and DBI of a partition of flat images [N, d].

    One cluster, or N of them, has neither.
    """
    if not 1 < len(np.unique(clusters)) < len(clusters):
        return {"vrc": None, "dbi": None}
    return {
        "vrc": float(metrics.calinski_harabasz_score(pixels, clusters)),
        "dbi": float(metrics.davies_bouldin_score(pixels, clusters)),
    }


def silhouette(vectors: np.ndarray, clusters: np.ndarray) -> float | None:
    """Returns how far apart the clusters of the first vectors [N, size] lie, from −1 to 1."""
    vectors, clusters = vectors[:SILHOUETTE_IMAGES], clusters[:SILHOUETTE_IMAGES]
    defined = 1 < len(np.unique(clusters)) < len(clusters)
    return float(metrics.silhouette_score(vectors, clusters)) if defined else None


def table_1(
    pixels: np.ndarray, labels: np.ndarray | None, clusters: np.ndarray, count: int
) -> dict[str, Any]:
    """Returns the size of each of `count` clusters, and every measure but ACC."""
    scores: dict[str, Any] = {"cluster_sizes": np.bincount(clusters, minlength=count).tolist()}
    if labels is not None:
        scores["ari"] = float(metrics.adjusted_rand_score(labels, clusters))
        values = metrics.homogeneity_completeness_v_measure(labels, clusters)
        scores |= zip(("homogeneity", "completeness", "v_measure"), map(float, values), strict=True)
    return scores | structure(pixels, clusters)


def empty_clusters(sizes: Any) -> str:
    """Returns a warning that names them, if there are any."""
    empty = ", ".join(str(cluster) for cluster, size in enumerate(sizes) if not size)
    return empty and f"These clusters win no image: {empty}. Try fewer, or more epochs"
