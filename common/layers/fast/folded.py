"""Routing without the vote tensor: the fastest form eagerly and in a plain graph.

Votes are linear in the inputs, so both of their uses are matrix products with the transforms:

    s[m] = Σₙ c[n, m]·W[n, m]·u[n] = W[m]·(c[·, m] ⊙ u)
    ⟨û[n, m], v[m]⟩ = ⟨u[n], W[n, m]ᵀ·v[m]⟩
"""

from keras import ops

from common.backend.xla import Tensor, transposed_product
from common.layers.fast.vectors import softmax, squash


def route(inputs: Tensor, kernel: Tensor, routings: int) -> Tensor:
    children, dim, parents, child_dim = kernel.shape
    width = child_dim * children
    u = ops.transpose(inputs, (1, 0, 2))  # [d, N, B]
    w = ops.reshape(ops.transpose(kernel, (2, 1, 3, 0)), (parents, dim, width))  # [M, D, d·N]

    # The first couplings are all 1/M.
    s = ops.matmul(w, ops.reshape(u, (1, width, -1))) / parents
    running = v = squash(s, axis=1)  # [M, D, B]
    for _ in range(routings - 1):
        back = transposed_product(w, running)
        logits = ops.sum(ops.reshape(back, (parents, child_dim, children, -1)) * u, axis=1)
        coupled = ops.expand_dims(softmax(logits, axis=0), 1) * u  # [M, d, N, B]
        v = squash(ops.matmul(w, ops.reshape(coupled, (parents, width, -1))), axis=1)
        running = running + v
    return ops.transpose(v, (1, 0, 2))
