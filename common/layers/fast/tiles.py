"""Takes the children in tiles, so that a tile's votes stay in a CPU's cache."""

from collections.abc import Callable, Sequence

from keras import ops

from common.backend import xla
from common.backend.xla import Tensor, barrier

WHOLE_BYTES = 12 << 20  # Votes up to this size are quicker to read again than to compute again.
TILE_BYTES = 1 << 20
STEP = 8  # A tile holds a multiple of this many children.


def size_for(children: int, votes_per_child: int, batch: int | None) -> int:
    """Children in a tile. A GPU takes them all at once: a loop would starve it."""
    child_bytes = 4 * votes_per_child * (batch or 128)
    if children * child_bytes <= WHOLE_BYTES or not xla.is_on_cpu():
        return children
    return min(children, STEP * max(1, round(TILE_BYTES / child_bytes / STEP)))


def padded(x: Tensor, size: int) -> Tensor:
    """Adds rows of zeros to fill the last tile. Such children vote zero, which changes no sum."""
    extra = -x.shape[0] % size
    return ops.pad(x, [(0, extra)] + [(0, 0)] * (len(x.shape) - 1)) if extra else x


def tiled(
    function: Callable[..., Sequence[Tensor]],
    operands: Sequence[Tensor],
    shapes: Sequence[Sequence],
    size: int,
) -> Sequence[Tensor]:
    """`function(*operands)`, for `size` rows of their first axis at a time, which it must divide.

    It gives outputs of these `shapes`. One of a single row is a sum over the rows; any other has a
    row for each.
    """
    rows = operands[0].shape[0]
    if rows == size:
        return function(*operands)

    def step(index: Tensor, outputs: list[Tensor]) -> list[Tensor]:
        def corner(x: Tensor) -> list:
            return [index * size] + [0] * (len(x.shape) - 1)

        tiles = (barrier(ops.slice(x, corner(x), (size, *ops.shape(x)[1:]))) for x in operands)
        return [
            whole + tile if shape[0] == 1 else ops.slice_update(whole, corner(whole), barrier(tile))
            for whole, tile, shape in zip(outputs, function(*tiles), shapes, strict=True)
        ]

    zeros = [ops.zeros(shape, operands[0].dtype) for shape in shapes]
    return ops.fori_loop(0, rows // size, step, zeros)
