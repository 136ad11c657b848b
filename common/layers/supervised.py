"""What the supervised CapsNet of Sabour et al. puts on top of its capsules."""

import math
from collections.abc import Sequence

import keras
from keras import ops

from common.backend import xla
from common.backend.xla import Tensor
from common.layers.vectors import length, register


@register
class Length(keras.layers.Layer):
    """Maps capsules [..., dim] to their activations [...].

    >>> Length()(keras.Input((10, 16))).shape
    (None, 10)
    """

    def call(self, capsules: Tensor) -> Tensor:
        return ops.cast(length(ops.cast(capsules, "float32")), self.compute_dtype)

    def compute_mask(self, capsules: Tensor, mask: Tensor = None) -> Tensor:
        """Masks a position of a grid whose capsules are all masked, so that a loss skips it."""
        if mask is None or len(mask.shape) < len(capsules.shape) - 1:
            return mask
        return ops.any(mask, axis=-1) if len(capsules.shape) > 3 else None

    def compute_output_shape(self, capsules_shape: tuple) -> tuple:
        return tuple(capsules_shape[:-1])


@register
class Mask(keras.layers.Layer):
    """Zeroes all capsules [..., count, dim] but one, and flattens them to [..., count × dim].

    It keeps the longest, or that of `labels`: class numbers [...] or one-hot rows [..., count].

    >>> Mask()(ops.array([[[0.25], [0.5]]])).numpy().tolist()
    [[0.0, 0.5]]
    """

    def call(self, capsules: Tensor, labels: Tensor = None) -> Tensor:
        *_, count, dim = capsules.shape
        if labels is None:
            kept = ops.one_hot(ops.argmax(length(ops.cast(capsules, "float32")), axis=-1), count)
        else:
            kept, _ = _one_hot(labels, tuple(capsules.shape[:-1]))
        only = capsules * ops.expand_dims(ops.cast(kept, capsules.dtype), -1)
        return ops.reshape(only, (*ops.shape(capsules)[:-2], count * dim))

    def compute_output_shape(self, capsules_shape: tuple) -> tuple:
        *leading, count, dim = capsules_shape
        return *leading, count * dim


def _one_hot(labels: Tensor, shape: tuple, ignored: int | None = None) -> tuple[Tensor, Tensor]:
    """Returns rows of this shape [..., count], and a weight [...] for each row.

    The weight is 1, or 0 for the ignored class, or NaN for a number that is no class.
    """
    *leading, count = shape
    given = tuple(labels.shape)
    is_one_hot = len(given) == len(shape) and given[-1] == count
    if len(given) == len(shape) and given[-1] == 1 and not is_one_hot:
        labels = labels[..., 0]
    if not _agree(given[:-1] if is_one_hot else tuple(labels.shape), leading):
        raise ValueError(
            f"labels must be class numbers of shape {tuple(leading)} or one-hot rows of shape "
            f"{shape}, not of shape {given}"
        )
    if is_one_hot:
        return labels, 1.0
    numbers = ops.cast(labels, "float32")
    is_class = (numbers >= 0) & (numbers < count) & ops.equal(numbers, ops.floor(numbers))
    weights = ops.where(is_class, 1.0, math.nan)
    if ignored is not None:
        weights = ops.where(ops.equal(numbers, ignored), 0.0, weights)
    xla.require(
        ops.all(weights >= 0),
        f"each label must be a class number from 0 to {count - 1}, one for each capsule",
    )
    return ops.one_hot(ops.cast(numbers, "int32"), count), weights


def _agree(first: Sequence, second: Sequence) -> bool:
    """Tells whether two shapes are the same wherever both know a size."""
    pairs = zip(first, second, strict=False)
    known = (a == b for a, b in pairs if isinstance(a, int) and isinstance(b, int))
    return len(first) == len(second) and all(known)


@register
def margin_loss(
    labels: Tensor,
    lengths: Tensor,
    high: float = 0.9,
    low: float = 0.1,
    weight: float = 0.5,
    ignore_class: int | None = None,
) -> Tensor:
    """Returns Sabour's Eq. 4 [...], for lengths [..., count] and labels as `Mask` takes them.

    The leading axes may be those of a batch, or of a batch and a grid with a label for each pixel.
    A label that equals `ignore_class` has the loss 0. Any other number that is no class raises an
    error. Under XLA, which cannot raise one, its loss is NaN and has no gradient.

    >>> round(float(margin_loss([0], [[0.4, 0.1]])[0]), 2)
    0.25
    """
    labels, lengths = ops.convert_to_tensor(labels), ops.convert_to_tensor(lengths)
    present, counted = _one_hot(labels, tuple(lengths.shape), ignore_class)
    present, counted = ops.cast(present, lengths.dtype), ops.cast(counted, lengths.dtype)
    short, long = ops.square(ops.relu(high - lengths)), ops.square(ops.relu(lengths - low))
    losses = ops.sum(present * short + weight * (1.0 - present) * long, axis=-1)
    return ops.where(counted > 0, losses, counted)
