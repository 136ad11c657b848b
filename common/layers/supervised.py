"""What the supervised CapsNet of Sabour et al. puts on top of its capsules."""

import keras
from keras import ops

from common.backend.xla import Tensor
from common.layers.vectors import length, register


@register
class Length(keras.layers.Layer):
    """Maps capsules [B, count, dim] to their activations [B, count].

    >>> Length()(keras.Input((10, 16))).shape
    (None, 10)
    """

    def call(self, capsules: Tensor) -> Tensor:
        return ops.cast(length(ops.cast(capsules, "float32")), self.compute_dtype)


@register
class Mask(keras.layers.Layer):
    """Zeroes all capsules [B, count, dim] but one, and flattens them to [B, count × dim].

    It keeps the longest, or that of `labels`: class numbers [B] or one-hot rows [B, count].

    >>> Mask()(ops.array([[[0.25], [0.5]]])).numpy().tolist()
    [[0.0, 0.5]]
    """

    def call(self, capsules: Tensor, labels: Tensor = None) -> Tensor:
        _, count, dim = capsules.shape
        if labels is None:
            labels = ops.argmax(length(ops.cast(capsules, "float32")), axis=1)
        kept = ops.cast(_one_hot(labels, count), capsules.dtype)
        return ops.reshape(capsules * kept[:, :, None], (-1, count * dim))


def _one_hot(labels: Tensor, count: int) -> Tensor:
    if len(labels.shape) == 2 and labels.shape[1] == count:
        return labels
    return ops.one_hot(ops.cast(ops.reshape(labels, (-1,)), "int32"), count)


@register
def margin_loss(
    labels: Tensor, lengths: Tensor, high: float = 0.9, low: float = 0.1, weight: float = 0.5
) -> Tensor:
    """Returns Sabour's Eq. 4 [B], for lengths [B, count] and labels as `Mask` takes them.

    >>> round(float(margin_loss([0], [[0.4, 0.1]])[0]), 2)
    0.25
    """
    labels, lengths = ops.convert_to_tensor(labels), ops.convert_to_tensor(lengths)
    present = ops.cast(_one_hot(labels, lengths.shape[1]), lengths.dtype)
    short, long = ops.square(ops.relu(high - lengths)), ops.square(ops.relu(lengths - low))
    return ops.sum(present * short + weight * (1.0 - present) * long, axis=1)
