"""Passes over the votes, for the forms that derive their gradients by hand.

Routing is bound by memory, not by arithmetic. Automatic differentiation writes and adds a tensor of
the votes' size for each use of the votes. In these forms an iteration is one *sweep* over the
children each way, and a last sweep writes the votes' gradient once. Votes that would not fit a
CPU's cache are never stored: each sweep computes them again, a tile of children at a time.

Every tensor has the votes' axes [N, D, M, B], with size 1 where it does not vary.
"""

from collections.abc import Callable, Sequence

from keras import ops

from common.backend.xla import Tensor, barrier
from common.layers.fast import tiles
from common.layers.fast.sums import MOST_TERMS, added, total
from common.layers.routing.base import CHILDREN, DIM


def tile_size(inputs: Tensor, kernel: Tensor) -> int:
    children, dim, parents, _ = kernel.shape
    return tiles.size_for(children, dim * parents, inputs.shape[-1])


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


def _operands_gradients(d_votes: Tensor, u: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    """Pulls the votes' gradient back to u and W."""
    children, dim, parents, child_dim = w.shape
    d_votes = barrier(ops.broadcast_to(d_votes, (children, dim, parents, ops.shape(u)[-1])))
    d_votes = ops.reshape(d_votes, (children, dim * parents, -1))
    columns = ops.transpose(ops.reshape(w, (children, dim * parents, child_dim)), (0, 2, 1))
    d_w = ops.matmul(d_votes, barrier(ops.transpose(u, (0, 2, 1))))
    return ops.matmul(barrier(columns), d_votes), ops.reshape(d_w, w.shape)


class Sweeps:
    """Passes over the votes of u and W. They are stored if they are few, and else made in tiles."""

    def __init__(self, u: Tensor, w: Tensor, size: int) -> None:
        self._given, self._u, self._w, self._size = u, barrier(u), w, size
        children, dim, parents, _ = w.shape
        self._stored = _votes(self._u, w, is_tile=False) if size >= children else None
        self.even = ops.full((children, 1, parents, ops.shape(u)[-1]), 1 / parents, w.dtype)
        self.zero = ops.zeros((1, dim, parents, ops.shape(u)[-1]), w.dtype)  # A sum starts here.

    def _votes(self, u: Tensor, w: Tensor) -> Tensor:
        return _votes(u, w, is_tile=True) if self._stored is None else self._stored

    def total(self) -> Tensor:
        """Returns Σ û over the children. Without stored votes, that is one matrix product."""
        if self._stored is not None:
            return total(self._stored, CHILDREN)
        _, dim, parents, _ = self._w.shape
        rows = barrier(ops.reshape(ops.transpose(self._w, (0, 3, 1, 2)), (-1, dim * parents)))
        inputs = ops.reshape(ops.transpose(self._given, (2, 0, 1)), (-1, rows.shape[0]))
        return ops.reshape(ops.transpose(barrier(ops.matmul(inputs, rows))), (1, dim, parents, -1))

    def __call__(self, function: Callable, starts: list[Tensor], *rows: Tensor) -> Sequence[Tensor]:
        """Returns `function(votes, *rows)`, whose results begin as `starts`: see `tiles.tiled`."""

        def on_tile(u: Tensor, w: Tensor, *some_rows: Tensor) -> Sequence[Tensor]:
            return function(self._votes(u, w), *some_rows)

        return tiles.tiled(on_tile, [self._u, self._w, *rows], starts, self._size)

    def last(self, function: Callable, starts: list[Tensor], *rows: Tensor) -> tuple[Tensor, ...]:
        """Sweeps with a function whose first result is the votes' gradient, and has no start.

        Returns the gradients of u and W in its place.
        """

        def on_tile(u: Tensor, w: Tensor, *some_rows: Tensor) -> Sequence[Tensor]:
            d_votes, *others = function(self._votes(u, w), *some_rows)
            return *_operands_gradients(d_votes, u, w), *others

        u, w = self._u, self._w
        return tuple(
            tiles.tiled(on_tile, [u, w, *rows], [u, ops.zeros_like(w), *starts], self._size)
        )
