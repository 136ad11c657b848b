"""Routes a large batch a slice at a time, so that a slice's votes stay in a CPU's cache.

The backward pass routes each slice again instead of storing its votes. Time then grows only in
proportion to the batch, and memory only with the layer's inputs. `ConvCaps` gains most, since each
window of each image counts as an example.
"""

from collections.abc import Callable

from keras import ops

from common import backend
from common.backend import xla
from common.backend.xla import Tensor, barrier
from common.layers.fast import tiles

SLICE_BYTES = 2 << 20
STEP = 16  # A slice holds a multiple of this many examples, which fill the vector units.
# A slice is too small to share among threads, so each takes its own. XLA compiles each lane anew.
MOST_LANES = 4
FEW = 3  # So few slices save less than routing them twice costs.
MOST_TILED = 512  # In a larger batch, the smallest tile of children no longer fits the cache.


def applied(route: Callable[[Tensor], Tensor], children: Tensor, batch: int, votes: int) -> Tensor:
    """Applies `route`, which must treat each example alone, to children [B, N, d].

    B is about `batch`, and each example has this many votes. Taking the children a few at a time
    is quicker, until the batch is too large for even a few. A GPU takes all at once.
    """
    if not (xla.is_compiling() and xla.is_on_cpu()):
        return route(children)
    size = STEP * max(1, round(SLICE_BYTES / (4 * votes * STEP)))
    if batch <= max(FEW * size, MOST_TILED) or 4 * votes * batch <= tiles.WHOLE_BYTES:
        return route(children)
    lanes = min(xla.threads(), MOST_LANES)

    def side_by_side(slices: Tensor) -> Tensor:
        return ops.concatenate([route(barrier(each)) for each in ops.split(slices, lanes)])

    return backend.current().in_slices(side_by_side, children, lanes * size)
