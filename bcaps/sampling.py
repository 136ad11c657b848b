"""Sampling the latent vector: z = μ + scale·ε (Eq. 2 and 4). μ, σ and z are [batch, L]."""

import math
from typing import Any

import keras
from keras import ops

from bcaps.config import BCapsConfig
from bcaps.statistics import StoredMoments, moments
from common.backend.xla import Tensor
from common.layers.vectors import TINY


def standard_normal(uniform: Tensor) -> Tensor:
    """Returns the inverse normal distribution function, at the middle of each of float32's 2²³
    steps.
    """
    return math.sqrt(2.0) * ops.erfinv(2.0 * uniform - 1.0 + 2.0**-23)


class Sampler(keras.layers.Layer):
    """Turns standard normal draws into z. Draws of zero give the expectation of z."""

    def __init__(self, config: BCapsConfig, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.config = config
        if config.sampling == "batch_statistics":
            self.stored = StoredMoments(
                config.statistics_momentum, config.statistics_debias, name="stored"
            )
            self.stored.build((1, 1))
        self.built = True

    def _noise_parameters(self, mu: Tensor, sigma: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        """Returns the mean and the standard deviation of ε."""
        if self.config.sampling == "data_driven":  # Eq. 4, pseudo-MCMC.
            return mu, sigma
        if self.config.sampling == "batch_statistics":  # The authors' released code.
            mean, variance = self.stored.mean, self.stored.variance
            if training:
                (mean, _), (_, variance) = moments(mu, (0, 1)), moments(sigma, (0, 1))
                self.stored.update(mean, variance)
            return mean, ops.sqrt(variance + TINY)
        fixed = {"standard_normal": (0.0, 1.0), "shifted_normal": (0.5, 0.5)}
        return fixed[str(self.config.sampling)]

    def call(self, mu: Tensor, sigma: Tensor, draws: Tensor, training: bool = False) -> Tensor:
        if self.config.sampling == "none":
            return mu
        mean, spread = self._noise_parameters(mu, sigma, training)
        epsilon = mean + spread * draws
        if not self.config.noise_gradient:
            epsilon = ops.stop_gradient(epsilon)
        scale = sigma if self.config.sigma == "std" else ops.exp(sigma / 2.0)
        return mu + scale * epsilon
