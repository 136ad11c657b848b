"""The space in which vectors are clustered: centred, of one scale, and of few dimensions."""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import ortho_group
from sklearn.decomposition import PCA

DIMENSIONS = 64  # Or the number of clusters, if that is more.
UNLIKE = 10  # Columns whose spreads differ by this factor are taken to have different units.


def column_scales(vectors: np.ndarray) -> np.ndarray:
    """Divisors [F]: each column's spread for a table in mixed units, and else one for them all."""
    spreads = vectors.std(axis=0, dtype=np.float64)
    varied = spreads > 1e-6 * np.abs(vectors).max(axis=0)
    if spreads.max() > UNLIKE * np.quantile(spreads[varied].tolist() or 0, 0.25, method="lower"):
        return np.where(varied, spreads, np.inf)
    return np.full(len(spreads), spreads.max() or 1)


class Space(NamedTuple):
    mean: np.ndarray  # [F]
    matrix: np.ndarray  # [F, D]

    @classmethod
    def of(cls, vectors: np.ndarray, scales: np.ndarray, clusters: int) -> "Space":
        """The principal components, turned so that each feature holds some of every one.

        CV sampling needs that: like an image, a vector must be known from a share of its features.
        """
        mean = vectors.mean(axis=0, dtype=np.float64)
        size = min(max(DIMENSIONS, clusters), *vectors.shape)
        pca = PCA(size, random_state=0).fit(np.float32((vectors - mean) / scales))
        turn = ortho_group.rvs(size, random_state=0) if size > 1 else np.eye(1)
        matrix = pca.components_.T @ turn / np.sqrt(pca.explained_variance_.mean())
        return cls(mean, matrix / scales[:, None])

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """Vectors [N, F] to points [N, D], whose features have a variance of about 1."""
        parts = np.array_split(vectors, 1 + len(vectors) // 4096)
        return np.concatenate([np.float32((part - self.mean) @ self.matrix) for part in parts])

    def to_json(self) -> list[Any]:
        return [array.tolist() for array in self]

    @classmethod
    def from_json(cls, lists: list[Any]) -> "Space":
        return cls(*map(np.array, lists))
