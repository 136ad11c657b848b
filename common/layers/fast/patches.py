"""A convolution as one matrix product, where XLA's own would be slow.

On a CPU, XLA's gradient of a strided convolution is very slow within a compiled loop, such as our
loop of training steps. Here the patches are gathered into columns and multiplied by the kernel. The
gradient of that gather is a gather too: each pixel adds up the patch entries it fed.

The batch lies on the last axis, so a gather copies whole rows. The transposes between two such
layers cancel.
"""

import math
from collections.abc import Callable

import numpy as np
from keras import ops

from common.backend.xla import Tensor, barrier

MOST_PIXELS = 64 * 64  # Beyond this, the patches of a batch no longer fit in a cache.
NOTHING = -1


def _patch_entries(shape: tuple, *geometry: tuple) -> np.ndarray:
    """Returns each tap's flat index in an input [C, H, W], as [kh, kw, C, rows, columns]."""
    height, width, channels = shape
    rows, columns = (
        np.arange(taps)[:, None] + np.arange(outputs) * stride - margin
        for taps, stride, margin, outputs in zip(*geometry, strict=True)
    )
    rows, columns = rows[:, None, None, :, None], columns[None, :, None, None, :]
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    planes = np.arange(channels)[:, None, None] * height * width
    return np.where(inside, planes + rows * width + columns, NOTHING)


def _readers(entries: np.ndarray, count: int) -> np.ndarray:
    """Inverts the flat `entries`: those [most readers, count] that read each input."""
    order = np.argsort(entries, kind="stable")[np.sum(entries == NOTHING) :]
    inputs = entries[order]
    ranks = np.arange(len(order)) - np.searchsorted(inputs, inputs)
    table = np.full((ranks.max() + 1, count), NOTHING)
    table[ranks, inputs] = order
    return table


def _gather(x: Tensor, indices: np.ndarray) -> Tensor:
    """Rows of x [rows, B], and zeros for NOTHING."""
    rows = ops.take(x, np.maximum(indices, 0).astype("int32"), axis=0)
    return ops.where((indices != NOTHING)[:, None], rows, ops.zeros((), x.dtype))


@ops.custom_gradient
def _product(kernel: Tensor, columns: Tensor) -> tuple[Tensor, Callable]:
    """Computes `matmul`, with a gradient that transposes the small factors and not the columns."""

    def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
        upstream = barrier(upstream)
        d_kernel = barrier(ops.matmul(columns, barrier(ops.transpose(upstream))))
        return ops.transpose(d_kernel), ops.matmul(barrier(ops.transpose(kernel)), upstream)

    return ops.matmul(kernel, columns), gradient


def convolve(
    images: Tensor, kernel: Tensor, strides: tuple, margins: tuple, outputs: tuple
) -> Tensor:
    """Maps images [B, H, W, C] to [F, positions·B]. `margins` pads them above and on the left."""
    size = math.prod(images.shape[1:])
    entries = _patch_entries(images.shape[1:], kernel.shape[:2], strides, margins, outputs)

    @ops.custom_gradient
    def patches(x: Tensor) -> tuple[Tensor, Callable]:
        def gradient(upstream: Tensor) -> Tensor:
            upstream, readers = barrier(upstream), _readers(entries.ravel(), size)
            return barrier(sum(_gather(upstream, each) for each in readers))

        return barrier(_gather(x, entries.ravel())), gradient

    columns = patches(barrier(ops.reshape(ops.transpose(images, (3, 1, 2, 0)), (size, -1))))
    depth = math.prod(entries.shape[:3])
    rows = barrier(ops.transpose(ops.reshape(kernel, (depth, -1))))
    return barrier(_product(rows, ops.reshape(columns, (depth, -1))))
