"""The maps of Fig. 1."""

import numpy as np
from sklearn.manifold import TSNE


def tsne(vectors: np.ndarray, seed: int) -> np.ndarray:
    """t-SNE of vectors [N, size] at scikit-learn's defaults, as points [N, 2]."""
    if len(vectors) < 4 or vectors.shape[1] < 2 or not np.ptp(vectors, axis=0).any():
        return np.zeros((len(vectors), 2), np.float16)
    perplexity = min(30.0, (len(vectors) - 1) / 3)
    return TSNE(perplexity=perplexity, random_state=seed).fit_transform(vectors).astype(np.float16)
