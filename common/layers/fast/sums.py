"""Sums over the votes [children N, dim D, parents M, batch B]. Each keeps the axis, with size 1."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence

from keras import ops

from common.backend import xla
from common.backend.xla import Tensor, barrier
from common.layers.routing.base import CHILDREN, DIM, PARENTS

# The most terms that one loop adds. Each term is a stream that the cache must hold.
MOST_TERMS = {CHILDREN: 8, DIM: 16, PARENTS: 16}


def added(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)


def summed(term: Callable[..., Tensor], axis: int, votes: Tensor, *others: Tensor) -> Tensor:
    """Returns Σ term(votes, *others) along `axis`, in one pass.

    A sum that is written out term by term compiles to one vectorised loop, which never stores the
    terms. A long axis is cut into runs of that many terms, whose sums are then summed in turn.
    """
    size = votes.shape[axis]
    terms = max(count for count in range(1, MOST_TERMS[axis] + 1) if size % count == 0)

    def runs(x: Tensor) -> Sequence[Tensor]:
        shape = (*x.shape[:axis], size // terms, terms, *x.shape[axis + 1 : -1], -1)
        return ops.split(ops.reshape(x, shape), terms, axis=axis + 1)

    sums = added(map(term, runs(votes), *(runs(barrier(x)) for x in others)))
    sums = barrier(ops.squeeze(sums, axis + 1))
    if terms == size:
        return sums
    return xla.total(sums, axis, keepdims=True) if terms == 1 else total(sums, axis)


def total(x: Tensor, axis: int) -> Tensor:
    """Returns Σ x along `axis`."""
    return summed(lambda term: term, axis, x)


def contract(votes: Tensor, other: Tensor, axis: int) -> Tensor:
    """Returns Σ votes·other along `axis`."""
    return summed(operator.mul, axis, votes, other)


def couplings_of(logits: Tensor) -> Tensor:
    """Returns the softmax of stored logits [N, 1, M, B] over the parents."""
    weights = barrier(ops.exp(logits - barrier(ops.max(logits, PARENTS, keepdims=True))))
    return barrier(weights * barrier(1.0 / total(weights, PARENTS)))


def logits_gradient(couplings: Tensor, upstream: Tensor) -> Tensor:
    """Pulls a gradient back through `couplings_of`."""
    weighted = couplings * upstream
    return barrier(weighted - couplings * total(weighted, PARENTS))
