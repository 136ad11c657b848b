"""Length and squash of capsule vectors, finite in value and gradient from 0 to float32's limit."""

import keras
from keras import ops

from common.backend.xla import Tensor, largest

register = keras.saving.register_keras_serializable(package="variational_capsules")

# Keeps a square root's slope finite at zero. It is below float32's resolution for lengths > 1e-8.
TINY = 1e-24


def length(x: Tensor, axis: int = -1, keepdims: bool = False) -> Tensor:
    """Returns the Euclidean length along `axis`, which is a capsule's activation.

    >>> float(length(ops.array([3.0, 4.0])))
    5.0
    """
    # Any constant scale gives the same length, and under this one no square overflows.
    scale = ops.stop_gradient(ops.maximum(largest(ops.abs(x), axis), 1.0))
    lengths = scale * ops.sqrt(ops.sum(ops.square(x / scale), axis, keepdims=True) + TINY)
    return lengths if keepdims else ops.squeeze(lengths, axis)


@register
def squash(x: Tensor, axis: int = -1) -> Tensor:
    """Keeps each vector's direction, and maps its length r to r² / (1 + r²) (Sabour, Eq. 1).

    >>> float(length(squash([0.0, 1.0])))
    0.5
    """
    x = ops.convert_to_tensor(x)
    wide = ops.cast(x, keras.backend.result_type(x.dtype, "float32"))
    r = length(wide, axis, keepdims=True)
    # This is x·r / (1 + r²) with both parts divided by scale², so that r² cannot overflow. It never
    # divides by r, which can round to 0 in 8 bits.
    scale = ops.stop_gradient(ops.maximum(r, 1.0))
    factor = (r / scale) / (ops.square(1.0 / scale) + ops.square(r / scale))
    return ops.cast(wide / scale * factor, x.dtype)
