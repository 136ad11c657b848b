"""Sums over the votes [children N, dim D, parents M, batch B]. Each keeps the axis, with size 1."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence

from keras import ops

from common.backend import xla
from common.backend.xla import Tensor, barrier

CHILDREN, DIM, PARENTS = 0, 1, 2
# The most terms that one loop adds. Each term is a stream that the cache must hold.
MOST_TERMS = {CHILDREN: 8, DIM: 16, PARENTS: 16}


def added(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)


def contract(votes: Tensor, other: Tensor | None, axis: int) -> Tensor:
    """Returns Σ votes·other along `axis`, in one pass.

    A sum that is written out term by term compiles to one vectorised loop, which never stores the
    products. A long axis is cut into runs of that many terms, whose sums are then summed in turn.
    """
    size = votes.shape[axis]
    terms = max(count for count in range(1, MOST_TERMS[axis] + 1) if size % count == 0)

    def runs(x: Tensor) -> Sequence[Tensor]:
        shape = (*x.shape[:axis], size // terms, terms, *x.shape[axis + 1 : -1], -1)
        return ops.unstack(ops.reshape(x, shape), axis=axis + 1)

    factors = runs(votes) if other is None else map(operator.mul, runs(votes), runs(barrier(other)))
    sums = barrier(added(factors))
    if terms == size:
        return sums
    return xla.total(sums, axis, keepdims=True) if terms == 1 else contract(sums, None, axis)


def _is_tuned() -> bool:
    return xla.is_compiling() and xla.is_on_cpu()


def total(x: Tensor, axis: int) -> Tensor:
    """Returns Σ x along `axis`."""
    if not _is_tuned():
        return ops.sum(x, axis, keepdims=True)

    @ops.custom_gradient
    def summed(x: Tensor) -> tuple[Tensor, Callable]:
        return contract(x, None, axis), lambda upstream: barrier(upstream) + ops.zeros_like(x)

    return summed(x)


def sum_of_products(votes: Tensor, factor: Tensor, axis: int) -> Tensor:
    """Returns Σ votes·factor, over CHILDREN for a factor [N, 1, M, B] or DIM for [1, D, M, B]."""
    if not _is_tuned():
        return ops.sum(votes * factor, axis, keepdims=True)

    @ops.custom_gradient
    def summed(votes: Tensor, factor: Tensor) -> tuple[Tensor, Callable]:
        def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
            upstream = barrier(upstream)
            return upstream * factor, contract(
                votes, upstream, DIM if axis == CHILDREN else CHILDREN
            )

        return contract(votes, factor, axis), gradient

    return summed(votes, barrier(factor))


def softmax(logits: Tensor, axis: int) -> Tensor:
    """Computes `ops.softmax`, without the transposes that it makes for any axis but the last."""
    logits = barrier(logits)
    largest = barrier(xla.largest(ops.stop_gradient(logits), axis))
    weights = barrier(ops.exp(logits - largest))
    return weights * (1.0 / xla.total(weights, axis, keepdims=True))
