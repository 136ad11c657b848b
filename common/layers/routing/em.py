"""EM routing (Hinton, Sabour and Frosst, 2018, Procedure 1). `mixture.py` says what is ours."""

import math

from keras import ops

from common.backend.xla import Tensor
from common.layers.fast.sums import DIM, PARENTS, softmax, total
from common.layers.routing import mixture
from common.layers.vectors import register

# Ours: this is added to σ², in units of the votes' mean square. With much less, the E-step gives
# each child wholly to one parent, and stacked layers hardly learn.
ADDED_VARIANCE = 1.0
# The log σ of votes that have nothing in common. Our β_u is measured from it, and so starts at 0.
UNRELATED = math.log(1 + ADDED_VARIANCE) / 2


@register
class EMRouting(mixture.MixtureRouting):
    """Fits a mixture of Gaussians to the votes. A parent is active if its votes lie close together.

    >>> tuple(EMRouting(iterations=2)(ops.ones((1, 2, 5, 3)), ops.ones((1, 5))).shape)
    (1, 2, 3)
    """

    def route(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        children, dim, parents, _ = votes.shape
        inverse_temperature = parents / (children * dim)  # λ
        votes = mixture.standardised(votes, activations)  # V
        couplings = mixture.even_couplings(votes, activations)  # R
        for iteration in range(1, self.iterations + 1):
            # The M-step.
            count, mean, variance = mixture.moments(votes, couplings * activations)  # ΣR, μ, σ²
            variance += ADDED_VARIANCE
            log_spread = total(ops.log(variance), DIM) / 2  # Σ log σ
            cost = (dim * (self.beta_u - UNRELATED) + log_spread) * count
            logit = self.beta_a - inverse_temperature * cost  # Our β_a is the paper's times λ.
            if iteration < self.iterations:
                # The E-step: R ∝ a·p, with p the Gaussian's density at the vote.
                log_density = -log_spread - mixture.squared_distances(votes, mean, 1 / variance) / 2
                couplings = softmax(ops.log_sigmoid(logit) + log_density, PARENTS)
        return mixture.as_capsules(mean, logit), couplings
