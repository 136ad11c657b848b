"""Variational Bayes routing (Ribeiro, Leontidis and Kollias, 2020, Algorithm 1).

The covariances are diagonal. The priors α₀ = κ₀ = 1, m₀ = 0 and ν₀ = D + 1 are the authors'.
`mixture.py` says what is ours.
"""

import math

from keras import ops

from common.backend.xla import Tensor
from common.layers.fast.sums import DIM, PARENTS, softmax, total
from common.layers.routing import mixture
from common.layers.vectors import register

# Ours: the variance that the prior expects, Ψ₀⁻¹ / ν₀, in units of the votes' mean square. With
# much less, each child goes wholly to one parent, and stacked layers hardly learn.
PRIOR_VARIANCE = 4.0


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

    >>> tuple(VariationalRouting()(ops.ones((1, 2, 5, 3)), ops.ones((1, 5))).shape)
    (1, 2, 3)
    """

    def route(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        _, dim, parents, _ = votes.shape
        nu_0 = dim + 1
        scatter_0 = ops.full((1, dim, 1, 1), PRIOR_VARIANCE * nu_0)  # The diagonal of Ψ₀⁻¹
        votes = mixture.standardised(votes, activations)
        couplings = mixture.even_couplings(votes, activations)  # γ
        for iteration in range(1, self.iterations + 1):
            # Update the posterior q(π, μ, Λ).
            count, mean, variance = mixture.moments(votes, couplings * activations)  # r, μ̃, S / r
            alpha = kappa = 1 + count
            nu = nu_0 + count
            centre = count * mean / kappa  # m
            scatter = scatter_0 + count * variance + count / kappa * ops.square(mean)  # Ψ⁻¹
            log_share = digamma(alpha) - digamma(total(alpha, PARENTS))  # E[ln π]
            log_determinant = _expected_log_determinant(nu, scatter)
            if iteration < self.iterations:
                # Update the posterior q(z).
                distances = dim / kappa + mixture.squared_distances(votes, centre, nu / scatter)
                couplings = softmax(log_share + (log_determinant - distances) / 2, PARENTS)
        # A parent is active if its posterior has less entropy than the prior, for each dimension.
        entropy = (_expected_log_determinant(nu_0, scatter_0) - log_determinant) / (2 * dim)
        logit = self.beta_a - parents * ops.exp(log_share) * (self.beta_u + entropy)
        return mixture.as_capsules(centre, logit), couplings
