"""Takes the children in tiles, so that a tile's votes stay in a CPU's cache."""

from collections.abc import Callable, Sequence

from keras import ops

from common.backend import xla
from common.backend.xla import Tensor, barrier

USUAL_BATCH = (
    128  # Keras's `fit` often leaves the size of the batch unknown. It then counts as this.
)
WHOLE_BYTES = 12 << 20  # Votes up to this size are quicker to read again than to compute again.
TILE_BYTES = 4 << 20  # Smaller tiles fit a closer cache, but the threads then meet too often.
STEP = 8  # A tile holds a multiple of this many children.


def size_for(children: int, votes_per_child: int, batch: int | None) -> int:
    """Returns the children in a tile. A GPU takes all at once, because a loop would starve it."""
    child_bytes = 4 * votes_per_child * (batch or USUAL_BATCH)
    if children * child_bytes <= WHOLE_BYTES or not xla.is_on_cpu():
        return children
    most = max(1, TILE_BYTES // child_bytes // STEP)
    sizes = (STEP * steps for steps in range(most, most // 2, -1))
    return min(children, min(sizes, key=lambda size: -children % size))  # It needs least padding.


def padded(x: Tensor, size: int) -> Tensor:
    """Adds rows of zeros to fill the last tile. Such children vote zero, which changes no sum."""
    extra = -x.shape[0] % size
    return ops.pad(x, [(0, extra)] + [(0, 0)] * (len(x.shape) - 1)) if extra else x


def tiled(
    function: Callable[..., Sequence[Tensor]],
    operands: Sequence[Tensor],
    starts: Sequence[Tensor],
    size: int,
) -> Sequence[Tensor]:
    """Applies `function` to `size` rows of the operands at a time. `size` must divide the rows.

    Each output begins as one of `starts`. One of a single row is a sum over the rows; in any other
    the rows are replaced. An operand that is also a start is replaced in place, which saves memory.
    """
    rows = operands[0].shape[0]
    if rows == size:
        return function(*operands)

    def step(index: Tensor, outputs: list[Tensor]) -> list[Tensor]:
        def corner(x: Tensor) -> list:
            return [index * size] + [0] * (len(x.shape) - 1)

        replaced = dict(zip(map(id, starts), outputs, strict=True))
        sources = (replaced.get(id(x), x) for x in operands)
        # XLA writes in place only if it can see that every read comes first.
        tiles = xla.together([ops.slice(x, corner(x), (size, *ops.shape(x)[1:])) for x in sources])
        return [
            whole + tile
            if whole.shape[0] == 1
            else ops.slice_update(whole, corner(whole), barrier(tile))
            for whole, tile in zip(outputs, function(*tiles), strict=True)
        ]

    return ops.fori_loop(0, rows // size, step, list(starts))
