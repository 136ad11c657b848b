"""Whether the images' colours fall into distinct groups. Gradients are blind to that."""

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from threadpoolctl import threadpool_limits

from common.data.images import to_unit

SAMPLE = 1000
DISTINCT = 0.7  # A silhouette that colours which vary smoothly do not reach.
APART = 0.1  # The least distance between two groups, where black to red is 1.


def _describe(pixels: np.ndarray) -> np.ndarray:
    """Returns an image's mean colour, and that of its vivid pixels, whatever their area: [2, C]."""
    colours = to_unit(pixels).reshape(-1, pixels.shape[-1])
    vividness = np.ptp(colours, axis=1) ** 2 + 1e-4
    return np.stack([colours.mean(axis=0), vividness @ colours / vividness.sum()])


def groups(pixels: np.ndarray, clusters: int) -> np.ndarray | None:
    """Returns each stored image's group [N], if there are at least half as many of them as
    `clusters`.

    Fewer would split every cluster, as two kinds of paper would split each letter.
    """
    sample = np.stack([_describe(image) for image in pixels[:SAMPLE]], axis=1)
    candidates = []
    for kind, colours in enumerate(sample if pixels.shape[-1] > 1 else sample[:1]):
        most = min(clusters + 10, len(np.unique(colours, axis=0)), len(colours) // 3)
        for count in range(2, most + 1):
            with threadpool_limits(1, "openmp"):  # Threads would add up the means in any order.
                cut = KMeans(count, n_init=2, random_state=0).fit(colours)
            if pdist(cut.cluster_centers_).min() < APART:
                break
            candidates.append((silhouette_score(colours, cut.labels_), kind, cut))
    score, kind, cut = max(candidates, key=lambda each: each[0], default=(0, 0, None))
    if cut is None or score < DISTINCT or 2 * cut.n_clusters < clusters:
        return None
    return cut.predict(np.stack([_describe(image)[kind] for image in pixels]))
