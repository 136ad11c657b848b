"""Self-attention routing (Mazzia, Salvetti and Chiaberge, 2021). It does not iterate."""

import math

import keras
from keras import ops

from common.backend.xla import Tensor
from common.layers.routing.base import CHILDREN, DIM, PARENTS, Routing, softmax, total
from common.layers.vectors import length, register


@register
def exponential_squash(x: Tensor, axis: int = -1) -> Tensor:
    """Keeps each vector's direction, and maps its length r to 1 − exp(−r), as that paper does.

    >>> round(float(length(exponential_squash([0.0, 1.0]))), 3)
    0.632
    """
    x = ops.convert_to_tensor(x)
    wide = ops.cast(x, keras.backend.result_type(x.dtype, "float32"))
    r = length(wide, axis, keepdims=True)
    return ops.cast((1 - ops.exp(-r)) * wide / r, x.dtype)


@register
class AttentionRouting(Routing):
    """Couples each child to the parents at which the other children's votes are like its own.

    As in dynamic routing, a capsule's length is its activation.

    >>> tuple(AttentionRouting()(ops.ones((1, 2, 5, 3))).shape)
    (1, 2, 3)
    """

    def build(self, votes_shape: tuple) -> None:
        _, parents, children, _ = votes_shape
        self.priors = self.add_weight(
            (children, 1, parents, 1), "zeros", name="priors", autocast=False
        )  # B

    def route(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        # The attention is A = Û·Ûᵀ / √d, of shape [N, N] for each parent. Only the sums of its rows
        # are used, and each is one vote's product with the sum of all the votes.
        attention = total(votes * total(votes, CHILDREN), DIM) / math.sqrt(votes.shape[DIM])
        couplings = softmax(attention, PARENTS)  # C
        sums = total(votes * (couplings + self.priors), CHILDREN)  # s = Ûᵀ·(C + B)
        return exponential_squash(sums, DIM), couplings
