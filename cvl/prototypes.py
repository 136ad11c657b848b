"""Cluster assignments and prototypes (Eq. 23 to 26), from capsules [N, m, v]."""

import numpy as np

TRANSITION_STEPS = 10


def activations(capsules: np.ndarray) -> np.ndarray:
    """Eq. 23: each capsule's length [N, m]."""
    return np.linalg.norm(capsules, axis=-1)


def assign(capsules: np.ndarray) -> np.ndarray:
    """Eq. 25: the most active capsule [N]."""
    return activations(capsules).argmax(axis=1)


def winning(capsules: np.ndarray) -> np.ndarray:
    """The vector [N, v] of each image's most active capsule."""
    return capsules[np.arange(len(capsules)), assign(capsules)]


def _weighted_mean(capsules: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = np.einsum("nm,nmv->mv", weights, capsules, dtype=np.float64)
    totals = weights.sum(axis=0, dtype=np.float64)[:, None]
    return np.divide(sums, totals, out=np.zeros_like(sums), where=totals > 0).astype(np.float32)


def hard(capsules: np.ndarray) -> np.ndarray:
    """Eq. 24: each capsule's mean [m, v] over the images it wins, or zero if it wins none."""
    return _weighted_mean(capsules, assign(capsules)[:, None] == np.arange(capsules.shape[1]))


def soft(capsules: np.ndarray, weights: str = "activation") -> np.ndarray:
    """Eq. 26: each capsule's mean [m, v] over all images, weighted by its activation."""
    lengths = activations(capsules)
    return _weighted_mean(capsules, lengths if weights == "activation" else np.ones_like(lengths))


def transitions(prototypes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Fig. 11: for each pair [P, 2], its two prototypes and ten vectors between them [P, 12, v]."""
    start, end = prototypes[pairs.T]
    return np.linspace(start, end, TRANSITION_STEPS + 2, axis=1, dtype=np.float32)
