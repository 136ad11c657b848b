"""A tuned form of batch norm, with the same values and gradients as `statistics.BatchNorm`."""

from keras import ops

from bcaps import statistics
from common.backend.xla import Tensor, barrier, total


class BatchNorm(statistics.BatchNorm):
    """Works with the batch on the last axis, as the capsule layers do, so transposes cancel."""

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        order = (1, 2, 0) if len(x.shape) == 3 else tuple(range(len(x.shape)))
        back = tuple(map(order.index, range(len(order))))
        x = barrier(ops.transpose(x, order))
        if training:
            statistics_by_axis = statistics.moments(
                x, tuple(back[axis] for axis in self.axes), total
            )
            mean, variance = (ops.transpose(moment, back) for moment in statistics_by_axis)
            self.stored.update(mean, variance)
        else:
            mean, variance = self.stored.mean, self.stored.variance
        factor = self.scale * ops.rsqrt(variance + self.EPSILON)
        factor, shift = (ops.transpose(y, order) for y in (factor, self.offset - mean * factor))
        return ops.transpose(barrier(x * factor + shift), back)
