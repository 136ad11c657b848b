"""What the routings that have weights of their own share.

Inside them every tensor has the four axes [children N, dim D, parents M, batch B], with size 1
where it does not vary. The equations then need no indices, only the axis that a sum runs over.
"""

from typing import Any

import keras
from keras import ops

from common.backend.xla import Tensor, largest

CHILDREN, DIM, PARENTS = 0, 1, 2
BATCH_LAST, BATCH_FIRST = (2, 3, 1, 0), (3, 2, 0, 1)


def total(x: Tensor, axis: int) -> Tensor:
    """Returns Σ x along one of the four axes, which stays with size 1."""
    return ops.sum(x, axis, keepdims=True)


def softmax(logits: Tensor, axis: int) -> Tensor:
    """Computes `ops.softmax`, without the transposes that it makes for any axis but the last."""
    weights = ops.exp(logits - largest(ops.stop_gradient(logits), axis))
    return weights * (1.0 / total(weights, axis))


class Routing(keras.layers.Layer):
    """Maps votes [B, parents, children, dim] to capsules [B, parents, dim], in float32.

    `activations` [B, children] are the lengths of the children. Without them, all count as 1.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})

    def route(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the capsules [1, D, M, B] and the couplings [N, 1, M, B]."""
        raise NotImplementedError

    def call(
        self, votes: Tensor, activations: Tensor = None, return_couplings: bool = False
    ) -> Tensor:
        if activations is None:
            activations = ops.ones_like(votes[:, 0, :, 0])
        capsules, couplings = self.route(
            ops.transpose(votes, BATCH_LAST), ops.transpose(activations)[:, None, None, :]
        )
        capsules = ops.squeeze(ops.transpose(capsules, BATCH_FIRST), 2)
        couplings = ops.squeeze(ops.transpose(couplings, BATCH_FIRST), 3)
        return (capsules, couplings) if return_couplings else capsules

    def compute_output_spec(
        self, votes: Tensor, activations: Tensor = None, return_couplings: bool = False
    ) -> Any:
        capsules = keras.KerasTensor((*votes.shape[:2], votes.shape[3]))
        return (capsules, keras.KerasTensor(votes.shape[:3])) if return_couplings else capsules
