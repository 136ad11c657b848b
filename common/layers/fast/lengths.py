"""Routing for the outputs' lengths alone, on the votes' inner products.

Every s[m] and v[m] is a weighted sum of the votes for m. So with G[n, n', m] = ⟨û[n, m], û[n', m]⟩
and g = G·c, an iteration needs no vector of the parent's size:

    ⟨û[n, m], s[m]⟩ = g[n, m]
    |s[m]|² = Σₙ c[n, m]·g[n, m]
    logits[n, m] += g[n, m]·|s| / (1 + |s|²)

G costs N passes over the votes, against four an iteration, so this wins when N is small.
"""

from collections.abc import Callable

from keras import ops

from common.backend.xla import Tensor, barrier, total
from common.layers.fast.sums import softmax
from common.layers.vectors import TINY

MOST_CHILDREN = 16
TERMS = 8  # Products summed in one loop. More of them overflow the cache.


@ops.custom_gradient
def _inner_products(votes: Tensor) -> tuple[Tensor, Callable]:
    """Votes [N, D, M, B] to G [N, N, M, B]."""
    count, dim = votes.shape[:2]

    def gradient(upstream: Tensor) -> Tensor:
        both = barrier(upstream + ops.transpose(upstream, (1, 0, 2, 3)))
        return barrier(sum(both[:, n, None] * votes[None, n] for n in range(count)))

    terms = [votes[:, None, d] * votes[None, :, d] for d in range(dim)]
    parts = [barrier(sum(terms[start : start + TERMS])) for start in range(0, dim, TERMS)]
    return barrier(sum(parts)), gradient


def route(inputs: Tensor, kernel: Tensor, routings: int) -> Tensor:
    children, dim, parents, child_dim = kernel.shape
    votes = ops.matmul(ops.reshape(kernel, (children, dim * parents, child_dim)), barrier(inputs))
    products = _inner_products(barrier(ops.reshape(votes, (children, dim, parents, -1))))
    logits = ops.zeros_like(products[0])  # [N, M, B]
    for _ in range(routings):
        c = softmax(logits, axis=1)
        g = total(products * c[None], 1)
        squared = ops.maximum(total(c * g, 0), 0.0)
        logits = logits + g * (ops.sqrt(squared + TINY) / (1.0 + squared))
    return squared / (1.0 + squared)
