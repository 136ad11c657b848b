"""The first templates: the mean images of k-means groups."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin
from threadpoolctl import threadpool_limits

SAMPLE = 3000  # The start is fitted to this many images.
COLOUR_WEIGHT = 0.15  # Of the pixels beside the ink, so that k-means groups by shape first.
DARKEST = 0.02  # Keeps a template off the flat ends of the sigmoid.


def templates(images: np.ndarray, ink: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Returns templates [count, H, W, C] for framed images [N, H, W, C] and their ink."""
    rows, channels = len(images), images.shape[-1]
    shapes = ink.max(axis=-1).reshape(rows, -1)
    points = np.hstack([shapes, COLOUR_WEIGHT / channels**0.5 * images.reshape(rows, -1)])
    distinct = min(count, len({point.tobytes() for point in points}))
    with threadpool_limits(1, "openmp"):  # Threads would add up the means in any order.
        groups = KMeans(distinct, n_init=1, random_state=seed).fit(points)
        typical = images[pairwise_distances_argmin(groups.cluster_centers_, points)]
    # Dark ink on light paper would cancel light ink on dark, so each channel of a member takes the
    # polarity that it has in the group's most typical image.
    reference = (typical - typical.mean(axis=(1, 2), keepdims=True))[groups.labels_]
    is_negative = (images * reference).sum(axis=(1, 2), keepdims=True) < 0
    members = np.where(is_negative, 1 - images, images)
    means = [members[groups.labels_ == each].mean(axis=0) for each in np.unique(groups.labels_)]
    return np.resize(means, (count, *images.shape[1:])).clip(DARKEST, 1 - DARKEST)
