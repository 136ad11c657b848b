"""The two losses of Section II-C, each a mean over the batch."""

import math

from keras import ops

from common.backend.replicas import batch_mean
from common.backend.xla import Tensor


def reconstruction_loss(images: Tensor, reconstructions: Tensor, reduction: str) -> Tensor:
    """Returns the squared error between images [B, ...], summed over pixels or averaged (Eq. 5)."""
    squares = ops.reshape(ops.square(reconstructions - images), (-1, math.prod(images.shape[1:])))
    return batch_mean((ops.sum if reduction == "sum" else ops.mean)(squares, axis=1))


def kl_loss(mu: Tensor, sigma: Tensor) -> Tensor:
    """Eq. 3 as printed, for μ and σ [B, L]. It is the KL divergence if σ is a log-variance."""
    return batch_mean(0.5 * ops.sum(ops.exp(sigma) + ops.square(mu) - 1.0 - sigma, axis=-1))
