"""Routing from a single child, as in the first layer of B-Caps.

Then s[m] = c[m]·û[m], so every output points along its vote and routing only sets its length. With
r = |û[m]|, the output's length is a = (c·r)² / (1 + (c·r)²) and its agreement is a·r.
"""

from keras import ops

from common.backend.xla import Tensor, barrier
from common.layers.fast.vectors import length, softmax

SATURATED = 1e9  # A vector this long squashes to exactly 1, and its square is still finite.


def route(inputs: Tensor, kernel: Tensor, routings: int) -> Tensor:
    _, dim, parents, child_dim = kernel.shape
    votes = ops.matmul(ops.reshape(kernel, (-1, child_dim)), inputs[0])
    votes = barrier(ops.reshape(votes, (dim, parents, -1)))  # [D, M, B]
    r = length(votes, axis=0)  # [M, B]
    logits = ops.zeros_like(r)
    for _ in range(routings):
        squared = ops.square(ops.minimum(softmax(logits, axis=0) * r, SATURATED))
        activation = squared / (1.0 + squared)
        logits = logits + activation * r
    return votes * barrier(ops.expand_dims(activation / r, 0))
