"""The space in which vectors are clustered: centred, of one scale, and of few dimensions.

No statistic here can be moved by a few outliers, or by a constant that is added to a column.
"""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from scipy.stats import ortho_group
from sklearn.decomposition import PCA

from common.graph import neighbours

DIMENSIONS = 64  # Vectors with more features keep this many principal components.
WIDE = 50  # So many columns without names of their own are taken for an embedding ...
UNLIKE = 30  # ... unless the range of one is this many times the median range.
WILD = 6  # A value is wild if it lies this many times as far out as the 95th percentile does.
VARIED = 0.8  # Two rows differ with this chance in a column of five equally common values.
FAR = 4  # A row is far if it lies this many times as far out as the 95th percentile of the rows.
SMALLEST_GROUP = 5  # Fewer far rows than this are outliers, even if they lie together.
BLOCK = 4096  # This many rows at a time are held in float64.


def blocks(vectors: np.ndarray) -> Iterator[np.ndarray]:
    return (vectors[start : start + BLOCK] for start in range(0, len(vectors), BLOCK))


def looks_like_embedding(vectors: np.ndarray, titles: Sequence[str] | None) -> bool:
    """Tells whether vectors [N, F] are an embedding, and not a table whose columns have units.

    They are if every row has the length 1, or if many columns of a like range are only numbered.
    """
    if np.allclose(np.einsum("nf,nf->n", vectors, vectors), 1, atol=0.02):
        return True
    if vectors.shape[1] < WIDE or len({re.sub(r"\d+", "", title) for title in titles or ()}) > 1:
        return False
    ranges = np.ptp(vectors, axis=0)
    return bool(ranges.any() and ranges.max() < UNLIKE * np.median(ranges[ranges > 0]))


def _column_scale(centred: np.ndarray) -> float:
    offsets = np.abs(centred[centred != 0])
    if not len(offsets):
        return np.inf
    is_usual = np.abs(centred) <= WILD * np.quantile(offsets, 0.95, method="lower")
    weight = min(1, (1 - neighbours.chance_of_a_tie(centred)) / VARIED)
    return centred[is_usual].std() / weight or np.inf


def column_scales(centred: np.ndarray) -> np.ndarray:
    """Returns the divisors [F] that standardise a table [N, F], whose columns have the median 0.

    Wild values have no part in a standard deviation. A column in which two rows seldom differ gets
    less weight, in proportion to that chance. Otherwise a column that is rarely true would set its
    few rows many standard deviations apart, and decide the clusters.
    """
    return np.array([_column_scale(column) for column in centred.T])


def outliers(scaled: np.ndarray) -> np.ndarray:
    """Marks the centred rows [N, F] that lie so far from the others that they would take a cluster.

    Far rows that have enough company are a small cluster, and are not marked.
    """
    distances = np.linalg.norm(scaled, axis=1)
    far = FAR * (np.quantile(distances, 0.95, method="lower") or np.inf)
    is_far = distances > far
    if is_far.sum() >= SMALLEST_GROUP:
        company = neighbours.nearest(scaled[is_far], SMALLEST_GROUP - 1)[0]
        is_far[is_far] = company[:, -1] > far
    return is_far


@dataclasses.dataclass(frozen=True)
class Space:
    centre: np.ndarray  # [F]
    matrix: np.ndarray  # [F, D]

    @classmethod
    def for_graph(cls, centre: np.ndarray, scales: np.ndarray, scaled: np.ndarray) -> Self:
        """Scales the columns, and projects many onto the principal components of `scaled`."""
        if scaled.shape[1] <= DIMENSIONS:
            return cls(centre, np.diag(1 / scales))
        pca = PCA(min(DIMENSIONS, len(scaled)), random_state=0).fit(scaled)
        return cls(centre, pca.components_.T / scales[:, None])

    def for_network(self, points: np.ndarray) -> Self:
        """Centres and rotates this space for its `points`, and gives its features variance 1.

        CV sampling needs the rotation: like an image, a vector must then be recognisable from any
        share of its features.
        """
        size = points.shape[1]
        rotation = ortho_group.rvs(size, random_state=0) if size > 1 else np.eye(1)
        shift = np.linalg.lstsq(self.matrix.T, points.mean(axis=0))[0]
        spread = np.sqrt(points.var(axis=0).mean()) or 1
        return type(self)(self.centre + shift, self.matrix @ rotation / spread)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """Maps vectors [N, F] to points [N, D]."""
        return np.concatenate([(block - self.centre) @ self.matrix for block in blocks(vectors)])
