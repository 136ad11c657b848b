"""Routing with a hand-derived gradient: the fastest form under XLA.

Routing is bound by memory, not by arithmetic. Automatic differentiation writes and adds a tensor of
the votes' size for each use of the votes. Here an iteration is one sweep over the children each
way, and the votes' gradient is written once, as a sum of outer products. Votes that would not fit a
CPU's cache are never stored: each sweep computes them again, a tile at a time.

Every tensor has the votes' axes [N, D, M, B], with size 1 where it does not vary.
"""

import functools
import operator
from collections.abc import Callable, Sequence

from keras import ops

from common.backend.xla import Tensor, barrier
from common.layers.fast import tiles
from common.layers.fast.sums import CHILDREN, DIM, MOST_TERMS, PARENTS, added, contract
from common.layers.fast.vectors import squash, squash_gradient


def _votes(u: Tensor, w: Tensor, is_tile: bool) -> Tensor:
    """Returns û = W·u. In a tile, a loop over a short child beats many small matrix products."""
    children, dim, parents, child_dim = w.shape
    rows = ops.reshape(w, (children, dim * parents, child_dim))
    if is_tile and child_dim <= MOST_TERMS[DIM]:
        # Flat, it keeps the batch innermost, which XLA would otherwise trade for a transpose.
        u = ops.reshape(barrier(ops.reshape(u, (-1,))), (children, child_dim, -1))
        votes = added(rows[..., i, None] * u[:, i, None] for i in range(child_dim))
    else:
        votes = ops.matmul(rows, u)
    return ops.reshape(barrier(votes), (children, dim, parents, -1))


def all_votes(u: Tensor, w: Tensor) -> Tensor:
    """Returns û = W·u, for a routing that needs the votes themselves."""
    return _votes(barrier(u), w, is_tile=False)


def _votes_sum(u: Tensor, w: Tensor) -> Tensor:
    """Returns Σ û over the children, as one matrix product that needs no votes."""
    _, dim, parents, _ = w.shape
    rows = barrier(ops.reshape(ops.transpose(w, (0, 3, 1, 2)), (-1, dim * parents)))
    sums = ops.matmul(ops.reshape(ops.transpose(u, (2, 0, 1)), (-1, rows.shape[0])), rows)
    return ops.reshape(ops.transpose(barrier(sums)), (1, dim, parents, -1))


def _iteration(running: Tensor, votes: Tensor) -> tuple[Tensor, Tensor]:
    """Returns these children's share of s, and their couplings c: the softmax of their logits."""
    logits = contract(votes, running, DIM)
    weights = barrier(ops.exp(logits - barrier(ops.max(logits, PARENTS, keepdims=True))))
    c = barrier(weights * barrier(1.0 / contract(weights, None, PARENTS)))
    return contract(votes, c, CHILDREN), c


def _iteration_gradient(d_s: Tensor, votes: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """Returns their share of the running sum's gradient, and the gradient of their logits."""
    weighted = c * contract(votes, d_s, DIM)
    d_logits = barrier(weighted - c * contract(weighted, None, PARENTS))
    return contract(votes, d_logits, CHILDREN), d_logits


def _votes_gradient(
    uniform: Tensor, by_parent: Sequence[Tensor], u: Tensor, w: Tensor, *by_child: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the gradients of u and W, where the votes have uniform + Σ by_child·by_parent."""
    children, dim, parents, child_dim = w.shape
    d_votes = added([*map(operator.mul, by_child, by_parent), uniform])
    d_votes = barrier(ops.broadcast_to(d_votes, (children, dim, parents, ops.shape(u)[-1])))
    d_votes = ops.reshape(d_votes, (children, dim * parents, -1))
    columns = ops.transpose(ops.reshape(w, (children, dim * parents, child_dim)), (0, 2, 1))
    d_w = ops.matmul(d_votes, barrier(ops.transpose(u, (0, 2, 1))))
    return ops.matmul(barrier(columns), d_votes), ops.reshape(d_w, w.shape)


def route(inputs: Tensor, kernel: Tensor, routings: int) -> Tensor:
    children, dim, parents, _ = kernel.shape
    size = tiles.size_for(children, dim * parents, inputs.shape[-1])

    @ops.custom_gradient
    def routed(given: Tensor, w: Tensor) -> tuple[Tensor, Callable]:
        u, batch = barrier(given), ops.shape(given)[-1]
        stored = _votes(u, w, is_tile=False) if size == children else None

        def sweep(function: Callable, like: Tensor, *rows: Tensor) -> Sequence[Tensor]:
            """Applies `function(votes, *rows)` to all children. It returns a sum, and rows."""
            if stored is not None:
                return function(stored, *rows)
            return tiles.tiled(
                lambda u, w, *rest: function(_votes(u, w, is_tile=True), *rest),
                [u, w, *rows],
                [ops.zeros_like(first), like],
                size,
            )

        c = ops.full((w.shape[0], 1, parents, batch), 1 / parents, u.dtype)
        first = _votes_sum(given, w) if stored is None else contract(stored, None, CHILDREN)
        first = first / parents
        running = v = squash(first, DIM)
        iterations = []
        for _ in range(routings - 1):
            running = barrier(running)
            s, c = sweep(functools.partial(_iteration, running), c)
            iterations.append((running, c, s))
            v = squash(s, DIM)
            running = running + v

        def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
            # The last output feeds the loss alone, and each earlier one feeds all later logits.
            d_v, d_running, by_child, by_parent = ops.expand_dims(upstream, 0), 0.0, [], []
            for before, c, s in reversed(iterations):
                d_s = barrier(squash_gradient(s, d_v, DIM))
                d_before, d_logits = sweep(functools.partial(_iteration_gradient, d_s), c, c)
                d_v = d_running = d_running + d_before
                by_child += [c, d_logits]
                by_parent += [d_s, before]
            uniform = barrier(squash_gradient(first, d_v, DIM) / parents)
            last = functools.partial(_votes_gradient, uniform, by_parent)
            return tuple(tiles.tiled(last, [u, w, *by_child], [u, ops.zeros_like(w)], size))

        return v[0], gradient

    return routed(tiles.padded(inputs, size), barrier(tiles.padded(kernel, size)))
