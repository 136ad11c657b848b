"""The two losses of Section II-C, each a mean over the batch."""

from keras import ops

from common.replicas import batch_mean
from common.xla import Tensor, total


def reconstruction_loss(images: Tensor, reconstructions: Tensor, reduction: str) -> Tensor:
    """The squared error between flat images [B, N], summed over pixels or averaged (Eq. 5)."""
    summed = batch_mean(total(ops.square(reconstructions - images), -1))
    return summed if reduction == "sum" else summed / images.shape[-1]


def kl_loss(mu: Tensor, sigma: Tensor) -> Tensor:
    """Eq. 3 as printed, for μ and σ [B, L]. It is the KL divergence if σ is a log-variance."""
    return batch_mean(0.5 * ops.sum(ops.exp(sigma) + ops.square(mu) - 1.0 - sigma, axis=-1))
