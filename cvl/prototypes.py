"""Cluster assignments and prototypes (Eq. 23 to 26), from capsules [N, m, v]."""

import dataclasses
from collections.abc import Iterable
from typing import Self

import numpy as np

TRANSITION_STEPS = 10


def _mean(sums: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Divides the sums by their weights. A capsule without weight gets zeros."""
    return (sums / np.maximum(totals, 1e-30)[:, None]).astype(np.float32)


@dataclasses.dataclass(frozen=True)
class Assignment:
    """The clusters of N images. To save memory, it keeps only each image's winning capsule."""

    activations: np.ndarray  # Eq. 23: each capsule's length [N, m].
    clusters: np.ndarray  # Eq. 25: the most active capsule [N].
    winning: np.ndarray  # Its vector [N, v].
    soft: np.ndarray  # Eq. 26: each capsule's mean [m, v], weighted by its activation.

    @classmethod
    def of(cls, parts: Iterable[np.ndarray], weights: str, known: np.ndarray | None = None) -> Self:
        """Reads the capsules some rows at a time. A `known` cluster [N] that is not −1 is kept."""
        rows, sums, totals, start = [], np.zeros(1), np.zeros(1), 0
        for capsules in parts:
            activations = np.linalg.norm(capsules, axis=-1)  # Eq. 23
            clusters = activations.argmax(axis=1)  # Eq. 25
            if known is not None:
                given, start = known[start : start + len(capsules)], start + len(capsules)
                clusters = np.where(given < 0, clusters, given)
            rows.append((activations, clusters, capsules[np.arange(len(capsules)), clusters]))
            shares = activations if weights == "activation" else np.ones_like(activations)
            sums = sums + np.einsum("nm,nmv->mv", shares, capsules, dtype=np.float64)
            totals = totals + shares.sum(axis=0, dtype=np.float64)
        activations, clusters, winning = map(np.concatenate, zip(*rows, strict=True))
        return cls(activations, clusters, winning, _mean(sums, totals))

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.clusters, minlength=len(self.soft))

    @property
    def hard(self) -> np.ndarray:
        """Eq. 24: each capsule's mean [m, v] over the images that it wins."""
        sums = np.zeros(self.soft.shape)
        np.add.at(sums, self.clusters, self.winning)
        return _mean(sums, self.sizes)


def transitions(prototypes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Fig. 11: for each pair [P, 2], its two prototypes and ten vectors between them [P, 12, v]."""
    start, end = prototypes[pairs.T]
    return np.linspace(start, end, TRANSITION_STEPS + 2, axis=1, dtype=np.float32)
