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


def _couplings(running: Tensor, votes: Tensor) -> Tensor:
    """Returns c, the softmax of the votes' products with `running`."""
    logits = contract(votes, running, DIM)
    weights = barrier(ops.exp(logits - barrier(ops.max(logits, PARENTS, keepdims=True))))
    return barrier(weights * barrier(1.0 / contract(weights, None, PARENTS)))


def _iteration(running: Tensor, votes: Tensor) -> tuple[Tensor, Tensor]:
    """Returns these children's share of s, and their couplings."""
    c = _couplings(running, votes)
    return contract(votes, c, CHILDREN), c


def _couplings_gradient(d_c: Tensor, votes: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """Returns these children's share of the gradient of `running`, and that of their logits."""
    weighted = c * d_c
    d_logits = barrier(weighted - c * contract(weighted, None, PARENTS))
    return contract(votes, d_logits, CHILDREN), d_logits


def _iteration_gradient(d_s: Tensor, votes: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    return _couplings_gradient(contract(votes, d_s, DIM), votes, c)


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


class _Sweeps:
    """Passes over the votes of u and W. They are stored if they are few, and else made in tiles."""

    def __init__(self, given: Tensor, w: Tensor, size: int) -> None:
        self.u, self.w, self.size = barrier(given), w, size
        children, _, parents, _ = w.shape
        self.stored = _votes(self.u, w, is_tile=False) if size >= children else None
        self.even = ops.full((children, 1, parents, ops.shape(given)[-1]), 1 / parents, w.dtype)
        is_stored = self.stored is not None
        self.total = contract(self.stored, None, CHILDREN) if is_stored else _votes_sum(given, w)

    def __call__(self, function: Callable, likes: list[Tensor], *rows: Tensor) -> Sequence[Tensor]:
        """Applies `function(votes, *rows)`, which returns a sum and then rows shaped as `likes`."""
        if self.stored is not None:
            return function(self.stored, *rows)
        return tiles.tiled(
            lambda u, w, *rest: function(_votes(u, w, is_tile=True), *rest),
            [self.u, self.w, *rows],
            [ops.zeros_like(self.total), *likes],
            self.size,
        )

    def gradients(self, uniform: Tensor, by_parent: list, by_child: list) -> tuple[Tensor, ...]:
        """Returns those of u and W, where the votes have uniform + Σ by_child·by_parent."""
        u, w, last = self.u, self.w, functools.partial(_votes_gradient, uniform, by_parent)
        return tuple(tiles.tiled(last, [u, w, *by_child], [u, ops.zeros_like(w)], self.size))


def _tile_size(inputs: Tensor, kernel: Tensor) -> int:
    children, dim, parents, _ = kernel.shape
    return tiles.size_for(children, dim * parents, inputs.shape[-1])


def route(inputs: Tensor, kernel: Tensor, routings: int) -> Tensor:
    parents, size = kernel.shape[PARENTS], _tile_size(inputs, kernel)

    @ops.custom_gradient
    def routed(u: Tensor, w: Tensor) -> tuple[Tensor, Callable]:
        sweeps = _Sweeps(u, w, size)
        first, c = sweeps.total / parents, sweeps.even
        running = v = squash(first, DIM)
        iterations = []
        for _ in range(routings - 1):
            running = barrier(running)
            s, c = sweeps(functools.partial(_iteration, running), [c])
            iterations.append((running, c, s))
            v = squash(s, DIM)
            running = running + v

        def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
            # The last output feeds the loss alone, and each earlier one feeds all later logits.
            d_v, d_running, by_child, by_parent = ops.expand_dims(upstream, 0), 0.0, [], []
            for before, c, s in reversed(iterations):
                d_s = barrier(squash_gradient(s, d_v, DIM))
                d_before, d_logits = sweeps(functools.partial(_iteration_gradient, d_s), [c], c)
                d_v = d_running = d_running + d_before
                by_child += [c, d_logits]
                by_parent += [d_s, before]
            uniform = barrier(squash_gradient(first, d_v, DIM) / parents)
            return sweeps.gradients(uniform, by_parent, by_child)

        return v[0], gradient

    return routed(tiles.padded(inputs, size), barrier(tiles.padded(kernel, size)))


def attended_sums(inputs: Tensor, kernel: Tensor, priors: Tensor) -> Tensor:
    """Returns the sums s of `AttentionRouting`, which is one iteration that starts from Σ û."""
    scale, size = kernel.shape[DIM] ** -0.5, _tile_size(inputs, kernel)

    @ops.custom_gradient
    def summed(u: Tensor, w: Tensor, priors: Tensor) -> tuple[Tensor, Callable]:
        sweeps = _Sweeps(u, w, size)
        start = barrier(sweeps.total * scale)

        def forwards(votes: Tensor, priors: Tensor) -> Sequence[Tensor]:
            weights = barrier(_couplings(start, votes) + priors)
            return contract(votes, weights, CHILDREN), weights

        s, weights = sweeps(forwards, [sweeps.even], priors)

        def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
            d_s = barrier(upstream)

            def backwards(votes: Tensor, weights: Tensor, priors: Tensor) -> Sequence[Tensor]:
                d_weights = contract(votes, d_s, DIM)
                d_priors = ops.sum(d_weights, -1, keepdims=True)
                return *_couplings_gradient(d_weights, votes, weights - priors), d_priors

            d_start, d_logits, d_priors = sweeps(backwards, [weights, priors], weights, priors)
            uniform = barrier(d_start * scale)
            return *sweeps.gradients(uniform, [d_s, start], [weights, d_logits]), d_priors

        return s, gradient

    u, w, priors = (tiles.padded(x, size) for x in (inputs, kernel, priors))
    return summed(u, barrier(w), priors)
