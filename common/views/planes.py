"""Flat maps of vectors."""

import numpy as np
from sklearn.manifold import TSNE


def plane(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns an origin [size] and axes [2, size]: the vectors' own, or the principal ones."""
    size = vectors.shape[1]
    if size <= 2:
        return np.zeros(size, vectors.dtype), np.eye(2, size, dtype=vectors.dtype)
    origin = vectors.mean(axis=0)
    axes = np.linalg.svd(vectors - origin, full_matrices=False)[2][:2]
    return origin, np.pad(axes, ((0, 2 - len(axes)), (0, 0)))


def project(vectors: np.ndarray) -> np.ndarray:
    """Points [N, 2] on that plane."""
    origin, axes = plane(vectors)
    return (vectors - origin) @ axes.T


def tsne(vectors: np.ndarray, seed: int) -> np.ndarray:
    """Maps vectors [N, size] to points [N, 2] by t-SNE, at scikit-learn's defaults."""
    if len(vectors) < 4 or vectors.shape[1] < 2 or not np.ptp(vectors, axis=0).any():
        return np.zeros((len(vectors), 2), np.float16)
    perplexity = min(30.0, (len(vectors) - 1) / 3)
    return TSNE(perplexity=perplexity, random_state=seed).fit_transform(vectors).astype(np.float16)
