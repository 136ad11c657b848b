"""Routing with a hand-derived gradient: the fastest form under XLA.

Routing is bound by memory, not by arithmetic. Automatic differentiation writes and adds a tensor of
the votes' size for each use of the votes. Here the votes are written once, each use is one pass
over them, and their gradient is written once, as a sum of outer products.

Every tensor has the votes' axes [N, D, M, B], with size 1 where it does not vary.
"""

import functools
import operator
from collections.abc import Callable, Iterable

from keras import ops

from common.backend.xla import Tensor, barrier, total
from common.layers.fast.couplings import couplings
from common.layers.fast.vectors import squash, squash_gradient

CHILDREN, DIM, PARENTS = 0, 1, 2
MOST_TERMS = 16


def _add(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)


def _contract(votes: Tensor, other: Tensor, axis: int) -> Tensor:
    """Σ votes·other along `axis`, in one pass.

    A sum that is written out term by term compiles to one vectorised loop, which never stores the
    products. A long axis is cut into that many slabs, and only their small sum is reduced.
    """
    size = votes.shape[axis]
    terms = max(count for count in range(1, MOST_TERMS + 1) if size % count == 0)
    slabs = zip(ops.split(votes, terms, axis), ops.split(barrier(other), terms, axis), strict=True)
    partial = _add(a * b for a, b in slabs)
    return barrier(partial) if terms == size else total(partial, axis, keepdims=True)


def route(inputs: Tensor, kernel: Tensor, routings: int) -> Tensor:
    children, dim, parents, child_dim = kernel.shape

    @ops.custom_gradient
    def routed(u: Tensor, w: Tensor) -> tuple[Tensor, Callable]:
        votes = barrier(ops.reshape(ops.matmul(w, u), (children, dim, parents, -1)))
        s = total(votes, CHILDREN, keepdims=True) / parents
        running = v = squash(s, DIM)
        first, iterations = s, []
        for _ in range(routings - 1):
            c = barrier(couplings(_contract(votes, running, DIM), PARENTS))
            s = _contract(votes, c, CHILDREN)
            iterations.append((running, c, s))
            v = squash(s, DIM)
            running = barrier(running + v)

        def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
            # The last output feeds the loss alone, and each earlier one feeds all later logits.
            d_v, d_running, outer = ops.expand_dims(upstream, 0), 0.0, []
            for before, c, s in reversed(iterations):
                d_s = barrier(squash_gradient(s, d_v, DIM))
                weighted = c * _contract(votes, d_s, DIM)
                d_logits = barrier(weighted - c * total(weighted, PARENTS, keepdims=True))
                d_v = d_running = d_running + _contract(votes, d_logits, CHILDREN)
                outer += [c * d_s, d_logits * barrier(before)]
            uniform = barrier(squash_gradient(first, d_v, DIM) / parents)
            d_votes = ops.broadcast_to(_add([*outer, uniform]), ops.shape(votes))
            d_votes = ops.reshape(barrier(d_votes), (children, dim * parents, -1))
            return (
                ops.matmul(ops.transpose(w, (0, 2, 1)), d_votes),
                ops.matmul(d_votes, barrier(ops.transpose(u, (0, 2, 1)))),
            )

        return v[0], gradient

    return routed(barrier(inputs), ops.reshape(kernel, (children, dim * parents, child_dim)))
