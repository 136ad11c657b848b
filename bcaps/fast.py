"""The tuned form of `statistics.BatchNorm`, with the same values and gradients."""

from keras import ops

from bcaps import statistics
from common import tuning
from common.backend.xla import Tensor, barrier, total


def batch_norm(layer: statistics.BatchNorm, x: Tensor, training: bool = False) -> Tensor:
    """Works with the batch on the last axis, as the capsule layers do, so transposes cancel."""
    if not tuning.unedited(statistics.moments):
        return NotImplemented
    order = (1, 2, 0) if len(x.shape) == 3 else tuple(range(len(x.shape)))
    back = tuple(map(order.index, range(len(order))))
    x = barrier(ops.transpose(x, order))
    if training:
        moments = statistics.moments(x, tuple(back[axis] for axis in layer.axes), total)
        mean, variance = (ops.transpose(moment, back) for moment in moments)
        layer.stored.update(mean, variance)
    else:
        mean, variance = layer.stored.mean, layer.stored.variance
    factor = layer.scale * ops.rsqrt(variance + layer.EPSILON)
    factor, shift = (ops.transpose(y, order) for y in (factor, layer.offset - mean * factor))
    return ops.transpose(barrier(x * factor + shift), back)
