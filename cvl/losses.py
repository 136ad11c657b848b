"""The four losses (Eq. 8 to 20), before their λ.

Sizes: B CV samples, k sources, m capsules of size v, d pixels.
"""

from keras import ops

from common.backend.replicas import batch_mean, batch_sum
from common.backend.xla import Tensor
from common.layers import length


def squared_errors(reconstructions: Tensor, sources: Tensor) -> Tensor:
    """Eq. 8: ‖r − x‖² [B, k, m] between reconstructions [B, m, d] and sources [B, k, d]."""
    return ops.sum(ops.square(reconstructions[:, None] - sources[:, :, None]), axis=-1)


def winners(errors: Tensor, boost: Tensor) -> Tensor:
    """Eq. 8 and 21: each source's capsule with the least boosted error, one-hot [B, k, m]."""
    return ops.one_hot(ops.argmin(errors * boost, axis=-1), errors.shape[-1])


def reconstruction_loss(errors: Tensor, weights: Tensor) -> Tensor:
    """Eq. 9 and 10, from the error of each source's winner [B, k] and α [k] or [B, k]."""
    return batch_mean(ops.sum(weights * errors, axis=-1))


def target_distribution(wins: Tensor, alpha: Tensor) -> Tensor:
    """Eq. 12 and 13: one-hot winners [B, k, m] give each capsule its sources' α [B, m]."""
    return ops.sum(wins * alpha[..., None], axis=1)


def activation_loss(activations: Tensor, targets: Tensor) -> Tensor:
    """Eq. 11: the cross-entropy from the targets [B, m] to the softmax of the activations."""
    return -batch_mean(ops.sum(targets * ops.log_softmax(activations), axis=-1))


def batch_prototypes(capsules: Tensor, weights: Tensor, epsilon: float) -> Tensor:
    """Eq. 17: each capsule's mean [m, v] over the batch [B, m, v], under weights [B, m]."""
    return batch_sum(weights[:, :, None] * capsules) / (batch_sum(weights)[:, None] + epsilon)


def _directions(vectors: Tensor, floor: float) -> Tensor:
    """Eq. 18: divides vectors by their lengths, so that their inner products are cosines."""
    return vectors / ops.maximum(length(vectors, keepdims=True), floor)


def soft_assignments(capsules: Tensor, prototypes: Tensor, epsilon: float) -> Tensor:
    """Eq. 15: Q [B, m], from each capsule's distance to its own prototype."""
    similarity = ops.sum(_directions(capsules, epsilon) * _directions(prototypes, epsilon), axis=-1)
    kernel = 1.0 / (1.0 + (1.0 - similarity) / 2.0)  # The distance is Eq. 19.
    return kernel / ops.sum(kernel, axis=1, keepdims=True)


def sharpened(q: Tensor) -> Tensor:
    """Eq. 16: the pseudo-targets P [B, m]."""
    f = ops.square(q) / batch_sum(q)
    return f / ops.sum(f, axis=1, keepdims=True)


def clustering_loss(p: Tensor, q: Tensor, reduction: str) -> Tensor:
    """Eq. 14: KL(P‖Q). Distances lie in [0, 1], so neither P nor Q comes near zero."""
    divergences = ops.sum(p * ops.log(p / q), axis=1)
    return batch_sum(divergences) if reduction == "sum" else batch_mean(divergences)


def similarity_loss(prototypes: Tensor, reduction: str, floor: float) -> Tensor:
    """Eq. 20: the prototypes' similarities [m, m], summed over i ≠ j or averaged over all.

    A cosine's gradient grows without bound as a vector shrinks. Now and then a capsule's vectors
    nearly cancel in a batch, and Adam would then carry that one huge gradient for many steps,
    until the capsule has full length on every image. The `floor` under the lengths prevents it.
    """
    directions = _directions(prototypes, floor)
    similarities = ops.matmul(directions, ops.transpose(directions))
    if reduction == "sum":
        return ops.sum(
            similarities * (1.0 - ops.eye(prototypes.shape[0], dtype=similarities.dtype))
        )
    return ops.mean(similarities)
