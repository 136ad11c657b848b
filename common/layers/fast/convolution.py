"""A convolution as one matrix product, where XLA's own would be slow.

On a CPU, XLA takes the gradient of a strided convolution by dilating it with zeros, and spends most
of its multiplications on them. Here the patches are gathered into columns and multiplied by the
kernel. The gradient of that gather is a gather too: each pixel adds up the patch entries it fed.

The batch lies on the last axis, so a gather copies whole rows. The transposes between two such
layers cancel.
"""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from common.backend import replicas, xla
from common.backend.xla import Tensor, barrier
from common.layers import arguments
from common.layers.vectors import register

MOST_PIXELS = 64 * 64  # Beyond this, the patches of a batch no longer fit in a cache.
NOTHING = -1


def _taps(size: int, kernel: int, stride: int, same: bool) -> np.ndarray:
    """Returns the input coordinate [kernel, outputs] under each tap; those in the padding lie
    outside.
    """
    outputs = math.ceil((size if same else size - kernel + 1) / stride)
    padding = max((outputs - 1) * stride + kernel - size, 0)
    return np.arange(kernel)[:, None] + np.arange(outputs) * stride - padding // 2


def _patch_entries(shape: tuple, kernel_size: tuple, strides: tuple, same: bool) -> np.ndarray:
    """Returns each tap's flat index in an input [C, H, W], as [kh, kw, C, rows, columns]."""
    height, width, channels = shape
    rows, columns = map(_taps, (height, width), kernel_size, strides, (same, same))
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


@register
class Convolution(keras.layers.Conv2D):
    """A `Conv2D` with the same weights and results, which is faster on a CPU under XLA.

    >>> Convolution(8, 3, strides=2, padding="same")(keras.Input((28, 28, 1))).shape
    (None, 14, 14, 8)
    """

    def __init__(
        self, filters: int, kernel_size: Any, strides: Any = 1, *args: Any, **kwargs: Any
    ) -> None:
        sizes = arguments.sizes("kernel_size", kernel_size), arguments.sizes("strides", strides)
        super().__init__(arguments.size("filters", filters), *sizes, *args, **kwargs)

    def _gathers(self, inputs: Tensor) -> bool:
        _, height, width, _ = inputs.shape
        small = height and width and height * width <= MOST_PIXELS
        options = self.data_format, tuple(self.dilation_rate), self.groups
        plain = options == ("channels_last", (1, 1), 1)
        # An activation such as softmax would see the axes in another order.
        plain &= self.activation in (keras.activations.relu, keras.activations.linear)
        return small and plain and xla.is_compiling() and xla.is_on_cpu()

    def call(self, inputs: Tensor) -> Tensor:
        if replicas.count() > 1:  # A replica may get no image, and oneDNN fails on an empty batch.
            return super().call(ops.pad(inputs, ((1, 0), (0, 0), (0, 0), (0, 0))))[1:]
        if not self._gathers(inputs):
            return super().call(inputs)
        size = math.prod(inputs.shape[1:])
        entries = _patch_entries(
            inputs.shape[1:], self.kernel_size, self.strides, self.padding == "same"
        )

        @ops.custom_gradient
        def patches(x: Tensor) -> tuple[Tensor, Callable]:
            def gradient(upstream: Tensor) -> Tensor:
                upstream, readers = barrier(upstream), _readers(entries.ravel(), size)
                return barrier(sum(_gather(upstream, each) for each in readers))

            return barrier(_gather(x, entries.ravel())), gradient

        columns = patches(barrier(ops.reshape(ops.transpose(inputs, (3, 1, 2, 0)), (size, -1))))
        depth = math.prod(entries.shape[:3])
        kernel = barrier(ops.transpose(ops.reshape(self.kernel, (depth, self.filters))))
        maps = barrier(_product(kernel, ops.reshape(columns, (depth, -1))))  # [F, positions·B]
        maps = self.activation(maps + ops.expand_dims(self.bias, 1) if self.use_bias else maps)
        return ops.transpose(
            ops.reshape(maps, (self.filters, *entries.shape[3:], -1)), (3, 1, 2, 0)
        )
