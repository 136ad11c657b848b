"""Dynamic and self-attention routing in sweeps (see `sweeps.py`): their fastest form under XLA."""

import functools
import operator
from collections.abc import Callable, Sequence

from keras import ops

from common.backend.xla import Tensor, barrier
from common.layers.fast import tiles
from common.layers.fast.sums import added, contract, couplings_of, logits_gradient
from common.layers.fast.sweeps import Sweeps, tile_size
from common.layers.fast.vectors import squash, squash_gradient
from common.layers.routing.base import CHILDREN, DIM, PARENTS


def _iteration(running: Tensor, votes: Tensor) -> tuple[Tensor, Tensor]:
    """Returns these children's share of s, and their couplings."""
    c = couplings_of(contract(votes, running, DIM))
    return contract(votes, c, CHILDREN), c


def _iteration_gradient(d_s: Tensor, votes: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """Returns these children's share of the gradient of `running`, and that of their logits."""
    d_logits = logits_gradient(c, contract(votes, d_s, DIM))
    return contract(votes, d_logits, CHILDREN), d_logits


def _gradients(sweeps: Sweeps, uniform: Tensor, by_parent: list, by_child: list) -> tuple:
    """Returns those of u and W, where that of the votes is uniform + Σ by_child·by_parent."""

    def votes_gradient(_: Tensor, *of_tile: Tensor) -> list[Tensor]:
        return [added([*map(operator.mul, of_tile, by_parent), uniform])]

    return sweeps.last(votes_gradient, [], *by_child)


def route(inputs: Tensor, kernel: Tensor, routings: int) -> Tensor:
    parents, size = kernel.shape[PARENTS], tile_size(inputs, kernel)

    @ops.custom_gradient
    def routed(u: Tensor, w: Tensor) -> tuple[Tensor, Callable]:
        sweeps = Sweeps(u, w, size)
        first, c = sweeps.total() / parents, sweeps.even
        running = v = squash(first, DIM)
        iterations = []
        for _ in range(routings - 1):
            running = barrier(running)
            s, c = sweeps(functools.partial(_iteration, running), [sweeps.zero, c])
            iterations.append((running, c, s))
            v = squash(s, DIM)
            running = running + v

        def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
            # The last output feeds the loss alone, and each earlier one feeds all later logits.
            d_v, d_running, by_child, by_parent = ops.expand_dims(upstream, 0), 0.0, [], []
            for before, c, s in reversed(iterations):
                d_s = barrier(squash_gradient(s, d_v, DIM))
                backwards = functools.partial(_iteration_gradient, d_s)
                d_before, d_logits = sweeps(backwards, [sweeps.zero, c], c)
                d_v = d_running = d_running + d_before
                by_child += [c, d_logits]
                by_parent += [d_s, before]
            uniform = barrier(squash_gradient(first, d_v, DIM) / parents)
            return _gradients(sweeps, uniform, by_parent, by_child)

        return v[0], gradient

    return routed(tiles.padded(inputs, size), barrier(tiles.padded(kernel, size)))


def attended_sums(inputs: Tensor, kernel: Tensor, priors: Tensor) -> Tensor:
    """Returns the sums s of `AttentionRouting`, which is one iteration that starts from Σ û."""
    scale, size = kernel.shape[DIM] ** -0.5, tile_size(inputs, kernel)

    @ops.custom_gradient
    def summed(u: Tensor, w: Tensor, priors: Tensor) -> tuple[Tensor, Callable]:
        sweeps = Sweeps(u, w, size)
        start = barrier(sweeps.total() * scale)

        def forwards(votes: Tensor, priors: Tensor) -> Sequence[Tensor]:
            weights = barrier(couplings_of(contract(votes, start, DIM)) + priors)
            return contract(votes, weights, CHILDREN), weights

        s, weights = sweeps(forwards, [sweeps.zero, sweeps.even], priors)

        def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
            d_s = barrier(upstream)

            def backwards(votes: Tensor, weights: Tensor, priors: Tensor) -> Sequence[Tensor]:
                d_weights = contract(votes, d_s, DIM)
                d_logits = logits_gradient(weights - priors, d_weights)
                d_priors = ops.sum(d_weights, -1, keepdims=True)
                return contract(votes, d_logits, CHILDREN), d_logits, d_priors

            starts = [sweeps.zero, weights, priors]
            d_start, d_logits, d_priors = sweeps(backwards, starts, weights, priors)
            uniform = barrier(d_start * scale)
            return *_gradients(sweeps, uniform, [d_s, start], [weights, d_logits]), d_priors

        return s, gradient

    u, w, priors = (tiles.padded(x, size) for x in (inputs, kernel, priors))
    return summed(u, barrier(w), priors)
