"""The space in which vectors are clustered: centred, of one scale, and of few dimensions.

No statistic here can be moved by a few outliers, or by a constant that is added to a column.
"""

import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np
from scipy.stats import ortho_group
from sklearn.decomposition import PCA

DIMENSIONS = 64  # Vectors with more features keep this many principal components.
UNLIKE = 10  # Columns whose spreads differ by this factor are taken to have different units.
FENCE = 3  # A value is wild if it lies this many times the middle 90% beyond that range.
FAR = 4  # A row is far if it lies this many times as far out as the 95th percentile of the rows.
BLOCK = 4096  # This many rows at a time are held in float64.


def blocks(vectors: np.ndarray) -> Iterator[np.ndarray]:
    return (vectors[start : start + BLOCK] for start in range(0, len(vectors), BLOCK))


def column_scales(centred: np.ndarray) -> np.ndarray:
    """Returns the divisors [F]: each column's spread if the units differ, or else one for all."""
    low, high = np.quantile(centred, (0.05, 0.95), axis=0, method="nearest")
    middle = high - low
    is_usual = (centred >= low - FENCE * middle) & (centred <= high + FENCE * middle)
    # A column that is nearly constant has no usual range, so all its values count.
    spreads = centred.std(axis=0, where=is_usual | (middle == 0))
    compared = spreads[middle > 0] if middle.any() else spreads
    if compared.max() > UNLIKE * np.quantile(compared, 0.25, method="lower") and middle.any():
        return np.where(spreads > 0, spreads, np.inf)
    return np.full(len(spreads), compared.max() or 1)


def far_rows(scaled: np.ndarray) -> np.ndarray:
    """Marks the few centred rows [N, F] that lie so far out that they would take a cluster."""
    distances = np.linalg.norm(scaled, axis=1)
    usual = np.quantile(distances, 0.95, method="lower")
    return distances > FAR * (usual or np.inf)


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
