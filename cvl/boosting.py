"""Rank-based sparsity boosting (Eq. 21 and 22, Algorithm 1)."""

from keras import ops

from common.backend import replicas
from common.backend.xla import Tensor


def coefficients(logits: Tensor, epsilon: float) -> Tensor:
    """Eq. 21: the factor [m] on each capsule's error. A high logit helps its capsule to win."""
    return 1.0 - ops.softmax(logits) + epsilon


def mean_ranks(targets: Tensor) -> Tensor:
    """Eq. 22: each capsule's α-weighted share of wins [m]: the batch mean of Eq. 12 [B, m]."""
    return replicas.batch_mean(targets)


def updated_logits(logits: Tensor, ranks: Tensor, tolerance: float) -> Tensor:
    """Algorithm 1, for all m capsules at once."""
    target = 1.0 / logits.shape[0]
    delta = target - ranks
    step = ops.sign(delta) * ops.maximum(ops.abs(delta) - tolerance * target, 0.0)
    return ops.clip(logits + step, 0.0, 1.0)
