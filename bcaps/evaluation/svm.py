"""The classifier of Section IV-E: an RBF SVM, fitted on the original training images."""

import dataclasses
import itertools
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.svm import SVC

from common import files

BLOCK = 512  # Images whose kernel rows are held at once.
# Float32 moves a decision by about 1e-6 of the size of its terms. Nearer zero than this share of
# them, a decision is taken again in float64.
DOUBT = 2e-5


@dataclasses.dataclass(frozen=True)
class SVM:
    """A fitted `SVC` as plain arrays, which need no pickle and predict by matrix products."""

    classes: np.ndarray  # [K]
    counts: np.ndarray  # [K]: the support vectors of each class, which are stored in this order.
    vectors: np.ndarray  # [S, d]
    coefficients: np.ndarray  # [K − 1, S]: of each vector against each other class.
    intercepts: np.ndarray  # [K(K − 1)/2]
    gamma: np.ndarray

    @classmethod
    def from_svc(cls, svc: SVC) -> Self:
        sign = -1 if len(svc.classes_) == 2 else 1  # scikit-learn flips a two-class decision.
        vectors = svc.support_vectors_.astype(np.float32)
        weights = sign * svc.dual_coef_, sign * svc.intercept_
        return cls(svc.classes_, svc.n_support_, vectors, *weights, np.array(svc.gamma))

    @classmethod
    def fit(cls, images: np.ndarray, labels: np.ndarray, c: float, gamma: float) -> Self:
        """Fits on flat float32 images [N, d]."""
        return cls.from_svc(SVC(C=c, gamma=gamma, cache_size=500).fit(images, labels))

    def write(self, path: Path) -> None:
        files.write_arrays(path, vars(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        with files.reading(path):
            return cls(**files.read_arrays(path))

    def _pair_weights(self, pairs: np.ndarray) -> np.ndarray:
        """Returns each support vector's weight [S, pairs] in each one-against-one decision."""
        members = np.split(np.arange(len(self.vectors)), np.cumsum(self.counts)[:-1])
        weights = np.zeros((len(self.vectors), len(pairs)))
        for column, (i, j) in enumerate(pairs):
            weights[members[i], column] = self.coefficients[j - 1, members[i]]
            weights[members[j], column] = self.coefficients[i, members[j]]
        return weights

    def _kernel_sums(self, images: np.ndarray, weights: np.ndarray, dtype: Any) -> np.ndarray:
        """Returns Σ weight·exp(−γ‖x − s‖²) over the support vectors s: [N, columns of weights].

        The exponent 2γ⟨x, s⟩ − γ‖x‖² − γ‖s‖² is one matrix product, given two more columns.
        """
        x, s, gamma = images.astype(dtype), self.vectors.astype(dtype), float(self.gamma)
        x_norms, s_norms = (-gamma * np.einsum("nd,nd->n", v, v) for v in (x, s))
        used = s.any(axis=0)  # A pixel that is black in every s adds nothing to ⟨x, s⟩.
        x, s = x.compress(used, axis=1), s.compress(used, axis=1)
        left = np.column_stack([2 * gamma * x, x_norms, np.ones_like(x_norms)])
        right = np.column_stack([s, np.ones_like(s_norms), s_norms]).T
        weights = weights.astype(dtype)
        sums = np.empty((len(x), weights.shape[1]))
        for start in range(0, len(x), BLOCK):
            kernel = left[start : start + BLOCK] @ right
            sums[start : start + BLOCK] = np.exp(kernel, out=kernel) @ weights
        return sums

    def predict(self, images: np.ndarray) -> np.ndarray:
        """Returns the labels that `SVC.predict` gives to flat images [N, d]."""
        pairs = np.array(list(itertools.combinations(range(len(self.classes)), 2)))
        weights = self._pair_weights(pairs)
        both = self._kernel_sums(images, np.hstack([weights, np.abs(weights)]), np.float32)
        sums, sizes = np.hsplit(both, 2)
        decisions = sums + self.intercepts
        doubtful = (np.abs(decisions) <= DOUBT * sizes).any(axis=1)
        exact = self._kernel_sums(images[doubtful], weights, np.float64)
        decisions[doubtful] = exact + self.intercepts
        first, second = np.eye(len(self.classes))[pairs.T]
        votes = (decisions > 0) @ first + (decisions <= 0) @ second
        return self.classes[votes.argmax(axis=1)]
