"""Batch statistics in training, and their stored averages outside it."""

from typing import Any

import keras
from keras import ops

from common.backend.replicas import SAME_ON_ALL, global_sum
from common.backend.xla import Tensor


def moments(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Returns the mean and the variance over `axes`, which hold the batch and keep size 1."""
    sums = global_sum(ops.sum(x, axes, keepdims=True))
    share = ops.cast(ops.size(sums), x.dtype) / global_sum(ops.cast(ops.size(x), x.dtype))
    mean = sums * share
    return mean, global_sum(ops.sum(ops.square(x - mean), axes, keepdims=True)) * share


class StoredMoments(keras.layers.Layer):
    """Moving averages of a mean and a variance.

    Averages that start from 0 and 1 are mostly that start for hundreds of steps, which spoils the
    scores of a short run. With `debias`, step t moves them by (1 − β) / (1 − βᵗ) of the way, so
    that they average the batches alone. Training never reads them.
    """

    def __init__(self, momentum: float, debias: bool, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.momentum = momentum
        self.debias = debias

    def build(self, shape: tuple) -> None:
        state = {"trainable": False, "aggregation": SAME_ON_ALL}
        self.mean = self.add_weight(shape, "zeros", name="mean", **state)
        self.variance = self.add_weight(shape, "ones", name="variance", **state)
        self.seen = self.add_weight((), "zeros", name="seen", **state)  # 1 − βᵗ

    def update(self, mean: Tensor, variance: Tensor) -> None:
        rate = 1.0 - self.momentum
        if self.debias:
            seen = self.momentum * self.seen + rate
            self.seen.assign(seen)
            rate = rate / seen
        self.mean.assign_add(rate * (mean - self.mean))
        self.variance.assign_add(rate * (variance - self.variance))


class BatchNorm(keras.layers.Layer):
    """Batch normalisation, with one scale and one offset for each index of `axis`.

    Under a 16-bit policy it still runs in float32.
    """

    EPSILON = 1e-3

    def __init__(self, axis: int, momentum: float, debias: bool, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.axis = axis
        self.stored = StoredMoments(momentum, debias, name="stored")

    def build(self, input_shape: tuple) -> None:
        self.axes = tuple(axis for axis in range(len(input_shape)) if axis != self.axis)
        shape = tuple(size if axis == self.axis else 1 for axis, size in enumerate(input_shape))
        self.scale = self.add_weight(shape, "ones", name="scale")
        self.offset = self.add_weight(shape, "zeros", name="offset")
        self.stored.build(shape)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        mean, variance = self.stored.mean, self.stored.variance
        if training:
            mean, variance = moments(x, self.axes)
            self.stored.update(mean, variance)
        return (x - mean) * ops.rsqrt(variance + self.EPSILON) * self.scale + self.offset

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape
