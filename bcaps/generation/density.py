"""A Gaussian mixture over points [N, size], held as plain arrays so that JSON can store it."""

import dataclasses
import warnings
from typing import Any, Self

import numpy as np
from scipy import linalg, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

COMPONENTS = (1, 2, 4, 8, 16, 32)
FLOOR = 1e-4  # Added to each variance, in the units of `scales`.


def _mixture(points: np.ndarray, seed: int) -> GaussianMixture:
    """Doubles the components while BIC falls, and while each has points enough for a covariance."""
    best, lowest = None, np.inf
    for count in COMPONENTS:
        if best and len(points) < 2 * count * (points.shape[1] + 1):
            break
        with warnings.catch_warnings():  # Copies of one point, or EM that is still creeping.
            warnings.simplefilter("ignore", ConvergenceWarning)
            mixture = GaussianMixture(count, reg_covar=FLOOR, random_state=seed).fit(points)
        if (score := mixture.bic(points)) >= lowest:
            break
        best, lowest = mixture, score
    return best


@dataclasses.dataclass(frozen=True)
class Density:
    weights: np.ndarray  # [K]
    means: np.ndarray  # [K, size]
    factors: np.ndarray  # [K, size, size]: the lower Cholesky factors of the covariances.

    @classmethod
    def fit(cls, points: np.ndarray, seed: int, scales: np.ndarray) -> Self:
        """Fits the mixture. `scales` [size] are the units in which the axes are comparable."""
        units = np.resize(points / scales, (max(len(points), 2), len(scales)))  # EM needs two.
        mixture = _mixture(units.astype(float), seed)
        factors = scales[:, None] * np.linalg.cholesky(mixture.covariances_)
        return cls(mixture.weights_, mixture.means_ * scales, factors)

    def sample(self, count: int, random: np.random.RandomState) -> np.ndarray:
        """Samples points [count, size]."""
        chosen = random.choice(len(self.weights), count, p=self.weights)
        points = random.standard_normal((count, self.means.shape[1]))
        for index, (mean, factor) in enumerate(zip(self.means, self.factors, strict=True)):
            points[chosen == index] = mean + points[chosen == index] @ factor.T
        return points

    def log_density(self, points: np.ndarray, one_sided: bool = False) -> np.ndarray:
        """Returns log densities [N]. If `one_sided`, a last value below its mean costs nothing."""
        logs = []
        for weight, mean, factor in zip(self.weights, self.means, self.factors, strict=True):
            white = linalg.solve_triangular(factor, (points - mean).T, lower=True)
            if one_sided:
                white[-1] = white[-1].clip(0)
            volume = np.log(np.sqrt(2 * np.pi) * factor.diagonal()).sum()
            logs.append(np.log(weight) - volume - np.square(white).sum(axis=0) / 2)
        return special.logsumexp(logs, axis=0)

    def to_json(self) -> dict[str, list]:
        return {name: array.tolist() for name, array in vars(self).items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(**{name: np.array(values, float) for name, values in stored.items()})
