"""Variational Bayes routing (Ribeiro, Leontidis and Kollias, 2020, Algorithm 1).

The covariances are diagonal. The priors α₀ = κ₀ = 1, m₀ = 0 and ν₀ = D + 1 are the authors'.
This file updates q(π, μ, Λ). `mixture.py` has the loop, which updates q(z), and says what is ours.
"""

import math
from typing import Any

from keras import ops

from common.backend.xla import Tensor
from common.layers.routing import mixture
from common.layers.routing.base import DIM, PARENTS, total
from common.layers.vectors import register


def digamma(x: Tensor) -> Tensor:
    """Returns ψ(x) for x ≥ 1 to six places, from its asymptotic series at x + 3. Keras has none."""
    r = 1 / (x + 3)
    series = -ops.log(r) - r / 2 - r * r * (1 / 12 - r * r * (1 / 120 - r * r / 252))
    return series - 1 / x - 1 / (x + 1) - 1 / (x + 2)


def _expected_log_determinant(nu: Tensor, scatter: Tensor) -> Tensor:
    """Returns E[ln det Λ] under a Wishart with ν degrees of freedom and Ψ⁻¹ = diag(scatter)."""
    index = ops.reshape(ops.arange(scatter.shape[DIM], dtype="float32"), (1, -1, 1, 1))
    return total(digamma((nu - index) / 2) + math.log(2) - ops.log(scatter), DIM)


@register
class VariationalRouting(mixture.MixtureRouting):
    """Fits a Bayesian mixture of Gaussians to the votes. Its priors keep each from collapsing.

    Args:
        iterations, standardise_votes, relative_activations: as in `MixtureRouting`.
        prior_variance: ours. The variance that the prior expects, Ψ₀⁻¹ / ν₀. With much less than
            the votes' mean square, each child goes wholly to one parent, and stacked layers hardly
            learn. None gives the authors' Ψ₀ = I.
        entropy_from_prior: ours. A parent's entropy is measured from that of the prior.
        relative_cost: ours. The entropy is for each dimension, and a parent's share of the
            children is a multiple of an even share.
        weigh_beta_u: ours. β_u is multiplied by the parent's share, as its entropy is.

    >>> tuple(VariationalRouting()(ops.ones((1, 2, 5, 3)), ops.ones((1, 5))).shape)
    (1, 2, 3)
    """

    def __init__(
        self,
        iterations: int = 3,
        *,
        prior_variance: float | None = 4.0,
        entropy_from_prior: bool = True,
        relative_cost: bool = True,
        weigh_beta_u: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(iterations, **kwargs)
        if prior_variance is not None and not prior_variance > 0:
            raise ValueError(f"prior_variance must be above 0, or None, not {prior_variance}")
        self.prior_variance = prior_variance and float(prior_variance)
        self.entropy_from_prior = entropy_from_prior
        self.relative_cost = relative_cost
        self.weigh_beta_u = weigh_beta_u

    def fit_parents(
        self, sums: mixture.Sums, iteration: int, children: Tensor
    ) -> mixture.Gaussians:
        count, mean, variance = self.moments(sums)  # r, μ̃, S / r
        _, dim, parents, _ = mean.shape
        nu_0 = dim + 1
        diagonal = self.prior_variance * nu_0 if self.prior_variance else 1.0
        scatter_0 = ops.full((1, dim, 1, 1), diagonal)  # The diagonal of Ψ₀⁻¹
        alpha = kappa = 1 + count
        nu = nu_0 + count
        centre = count * mean / kappa  # m
        scatter = scatter_0 + count * variance + count / kappa * ops.square(mean)  # Ψ⁻¹
        log_share = digamma(alpha) - digamma(total(alpha, PARENTS))  # E[ln π]
        log_determinant = _expected_log_determinant(nu, scatter)
        log_peak = log_share + (log_determinant - dim / kappa) / 2
        # A parent is active if its posterior has little entropy.
        origin = dim * math.log(2 * math.pi * math.e)
        if self.entropy_from_prior:
            origin = _expected_log_determinant(nu_0, scatter_0)
        entropy = (origin - log_determinant) / (2 * dim if self.relative_cost else 2)
        share = (parents if self.relative_cost else 1) * ops.exp(log_share)
        if self.weigh_beta_u:
            logit = self.beta_a - share * (self.beta_u + entropy)
        else:
            logit = self.beta_a - share * entropy - self.beta_u
        return mixture.Gaussians(centre, nu / scatter, log_peak, logit)

    def get_config(self) -> dict[str, Any]:
        names = ("prior_variance", "entropy_from_prior", "relative_cost", "weigh_beta_u")
        return super().get_config() | {name: getattr(self, name) for name in names}
