"""A convolution as one matrix product, where XLA's own would be slow.

On a CPU, XLA takes the gradient of a strided convolution by dilating it with zeros, and spends most
of its multiplications on them. Here the patches are gathered into rows and multiplied by the
kernel. The gradient of that gather is a gather too: each pixel adds up the patch entries it fed.
"""

import math
from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from common import xla
from common.xla import Tensor, barrier

MOST_PIXELS = 64 * 64  # Beyond this, the patches of a batch no longer fit in a cache.


def _same_padding_taps(size: int, kernel: int, stride: int) -> np.ndarray:
    """The input coordinate [outputs, kernel] under each tap; those in the padding lie outside."""
    outputs = math.ceil(size / stride)
    padding = max((outputs - 1) * stride + kernel - size, 0)
    return np.arange(outputs)[:, None] * stride + np.arange(kernel) - padding // 2


def _patch_pixels(grid: tuple, kernel_size: tuple, strides: tuple) -> np.ndarray:
    """The pixel under each tap [rows, columns, kh, kw]. Padding is the pixel after the last."""
    rows, columns = map(_same_padding_taps, grid, kernel_size, strides)
    rows, columns = rows[:, None, :, None], columns[None, :, None, :]
    inside = (rows >= 0) & (rows < grid[0]) & (columns >= 0) & (columns < grid[1])
    return np.where(inside, rows * grid[1] + columns, math.prod(grid)).astype("int32")


def _readers(pixels: np.ndarray, count: int) -> np.ndarray:
    """Inverts `pixels`: the entries [most readers, count] that read each pixel, padded likewise."""
    entries = [np.flatnonzero(pixels == pixel) for pixel in range(count)]
    table = np.full((max(map(len, entries)), count), pixels.size, "int32")
    for pixel, found in enumerate(entries):
        table[: len(found), pixel] = found
    return table


def _gather(x: Tensor, indices: np.ndarray) -> Tensor:
    """Rows of x [B, rows, C], and zeros for the index after the last."""
    return ops.take(ops.pad(x, ((0, 0), (0, 1), (0, 0))), indices, axis=1)


class Convolution(keras.layers.Conv2D):
    """`Conv2D`, with the same weights and results."""

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        _, height, width, channels = inputs.shape
        small = height and width and height * width <= MOST_PIXELS
        if not (small and self.padding == "same" and xla.is_compiling() and xla.is_on_cpu()):
            return super().convolution_op(inputs, kernel)
        pixels = _patch_pixels((height, width), self.kernel_size, self.strides)

        @ops.custom_gradient
        def patches(x: Tensor) -> tuple[Tensor, Callable]:
            def gradient(upstream: Tensor) -> Tensor:
                upstream = barrier(upstream)
                readers = _readers(pixels, height * width)
                return barrier(sum(_gather(upstream, entries) for entries in readers))

            return barrier(_gather(x, pixels.reshape(-1))), gradient

        rows = patches(barrier(ops.reshape(inputs, (-1, height * width, channels))))
        depth = math.prod(self.kernel_size) * channels
        outputs = ops.matmul(ops.reshape(rows, (-1, depth)), ops.reshape(kernel, (depth, -1)))
        return ops.reshape(outputs, (-1, *pixels.shape[:2], self.filters))
