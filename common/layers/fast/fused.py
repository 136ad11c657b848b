"""Routing with a hand-derived gradient: the fastest form under XLA.

Routing is bound by memory, not by arithmetic. Automatic differentiation writes and adds a tensor of
the votes' size for each use of the votes. Here an iteration is one sweep over the children each
way, and the votes' gradient is written once, as a sum of outer products. Votes that would not fit a
CPU's cache are never stored: each sweep computes them again, a tile at a time.

Every tensor has the votes' axes [N, D, M, B], with size 1 where it does not vary.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence

from keras import ops

from common.backend.xla import Tensor, barrier, total
from common.layers.fast import tiles
from common.layers.fast.couplings import couplings
from common.layers.fast.vectors import squash, squash_gradient

CHILDREN, DIM, PARENTS = 0, 1, 2
MOST_TERMS = {CHILDREN: 8, DIM: 16}  # In one loop. Each term is a stream that the cache must hold.


def _add(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)


def _contract(votes: Tensor, other: Tensor | None, axis: int) -> Tensor:
    """Σ votes·other along `axis`, in one pass.

    A sum that is written out term by term compiles to one vectorised loop, which never stores the
    products. A long axis is cut into that many slabs, and only their small sum is reduced.
    """
    size = votes.shape[axis]
    terms = max(count for count in range(1, MOST_TERMS[axis] + 1) if size % count == 0)
    slabs = ops.split(votes, terms, axis)
    if other is not None:
        slabs = map(operator.mul, slabs, ops.split(barrier(other), terms, axis))
    partial = _add(slabs)
    return barrier(partial) if terms == size else total(partial, axis, keepdims=True)


def _votes(u: Tensor, w: Tensor, is_tile: bool) -> Tensor:
    """û = W·u. For a tile, a loop over a short child vector beats many small matrix products."""
    children, dim, parents, child_dim = w.shape
    rows = ops.reshape(w, (children, dim * parents, child_dim))
    if is_tile and child_dim <= MOST_TERMS[DIM]:
        # Flat, it keeps the batch innermost, which XLA would otherwise trade for a transpose.
        u = ops.reshape(barrier(ops.reshape(u, (-1,))), (children, child_dim, -1))
        votes = _add(rows[..., i, None] * u[:, i, None] for i in range(child_dim))
    else:
        votes = ops.matmul(rows, u)
    return ops.reshape(barrier(votes), (children, dim, parents, -1))


def _iteration(running: Tensor, votes: Tensor) -> tuple[Tensor, Tensor]:
    """These children's share of s, and their couplings c."""
    c = barrier(couplings(_contract(votes, running, DIM), PARENTS))
    return _contract(votes, c, CHILDREN), c


def _iteration_gradient(d_s: Tensor, votes: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """Their share of the running sum's gradient, and the gradient of their logits."""
    weighted = c * _contract(votes, d_s, DIM)
    d_logits = barrier(weighted - c * total(weighted, PARENTS, keepdims=True))
    return _contract(votes, d_logits, CHILDREN), d_logits


def _votes_gradient(
    uniform: Tensor, by_parent: Sequence[Tensor], u: Tensor, w: Tensor, *by_child: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradients of u and W, where that of the votes is uniform + Σ by_child·by_parent."""
    children, dim, parents, child_dim = w.shape
    d_votes = _add([*map(operator.mul, by_child, by_parent), uniform])
    d_votes = barrier(ops.broadcast_to(d_votes, (children, dim, parents, ops.shape(u)[-1])))
    d_votes = ops.reshape(d_votes, (children, dim * parents, -1))
    columns = ops.transpose(ops.reshape(w, (children, dim * parents, child_dim)), (0, 2, 1))
    d_w = ops.matmul(d_votes, barrier(ops.transpose(u, (0, 2, 1))))
    return ops.matmul(barrier(columns), d_votes), ops.reshape(d_w, w.shape)


def route(inputs: Tensor, kernel: Tensor, routings: int) -> Tensor:
    children, dim, parents, _ = kernel.shape
    size = tiles.size_for(children, dim * parents, inputs.shape[-1])

    @ops.custom_gradient
    def routed(u: Tensor, w: Tensor) -> tuple[Tensor, Callable]:
        batch = ops.shape(u)[-1]
        shapes = (1, dim, parents, batch), (w.shape[0], 1, parents, batch)
        stored = _votes(u, w, is_tile=False) if size == children else None

        def sweep(function: Callable, shapes: Sequence, *rows: Tensor) -> Sequence[Tensor]:
            """`function(votes, *rows)` over all the children."""
            if stored is not None:
                return function(stored, *rows)
            return tiles.tiled(
                lambda u, w, *rest: function(_votes(u, w, is_tile=True), *rest),
                [u, w, *rows],
                shapes,
                size,
            )

        (first,) = sweep(lambda votes: [_contract(votes, None, CHILDREN)], shapes[:1])
        first = first / parents
        running = v = squash(first, DIM)
        iterations = []
        for _ in range(routings - 1):
            running = barrier(running)
            s, c = sweep(functools.partial(_iteration, running), shapes)
            iterations.append((running, c, s))
            v = squash(s, DIM)
            running = running + v

        def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
            # The last output feeds the loss alone, and each earlier one feeds all later logits.
            d_v, d_running, by_child, by_parent = ops.expand_dims(upstream, 0), 0.0, [], []
            for before, c, s in reversed(iterations):
                d_s = barrier(squash_gradient(s, d_v, DIM))
                d_before, d_logits = sweep(functools.partial(_iteration_gradient, d_s), shapes, c)
                d_v = d_running = d_running + d_before
                by_child += [c, d_logits]
                by_parent += [d_s, before]
            uniform = barrier(squash_gradient(first, d_v, DIM) / parents)
            last = functools.partial(_votes_gradient, uniform, by_parent)
            return tuple(tiles.tiled(last, [u, w, *by_child], [ops.shape(u), w.shape], size))

        return v[0], gradient

    return routed(barrier(tiles.padded(inputs, size)), barrier(tiles.padded(kernel, size)))
