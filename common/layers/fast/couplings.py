"""The softmax that shares each child's output among the parents."""

from keras import ops

from common.backend.xla import Tensor, barrier, total


def couplings(logits: Tensor, axis: int) -> Tensor:
    """`ops.softmax`, without the transposes that it makes for any axis but the last."""
    logits = barrier(logits)
    largest = barrier(ops.max(ops.stop_gradient(logits), axis=axis, keepdims=True))
    weights = barrier(ops.exp(logits - largest))
    return weights * (1.0 / total(weights, axis, keepdims=True))
