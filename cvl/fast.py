"""Tuned forms of Eq. 8. They have the same values and gradients as the methods of `CVL`."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from common import tuning
from common.backend.xla import Tensor, barrier, total
from cvl import losses


def squared_errors(reconstructions: Tensor, sources: Tensor) -> Tensor:
    """Eq. 8. Expanding the square turns the k × m differences into one matrix product."""
    reconstructions = barrier(reconstructions)
    products = ops.matmul(sources, ops.transpose(reconstructions, (0, 2, 1)))
    return (
        ops.sum(ops.square(sources), axis=-1)[:, :, None]
        + ops.sum(ops.square(reconstructions), axis=-1)[:, None, :]
        - 2.0 * products
    )


def _picked(capsules: Tensor, wins: Tensor) -> Tensor:
    """Selects the capsules [B, k, v] that one-hot rows [B, k, m] name among all [B, m, v]."""
    return total(barrier(wins)[..., None] * capsules[:, None], 2)


def _distances(a: Tensor, b: Tensor) -> Tensor:
    """Returns ‖a − b‖² along the last axis."""
    return total(ops.square(barrier(a) - b), -1)


def _decode_known(decoder: keras.Sequential, capsules: Tensor, images: Tensor) -> Tensor:
    """Returns `images` [..., d], known to be those of `capsules` [..., v], with their gradient.

    A sigmoid's slope y·(1 − y) follows from its output, so the last layer need not run again.
    """
    *hidden, pixels = decoder.layers

    @ops.custom_gradient
    def last_layer(x: Tensor, kernel: Tensor, bias: Tensor) -> tuple[Tensor, Callable]:
        def gradient(upstream: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            slope = barrier(ops.reshape(upstream * images * (1.0 - images), (-1, pixels.units)))
            return (
                ops.matmul(slope, ops.transpose(kernel)),
                ops.matmul(ops.transpose(x), slope),
                ops.sum(slope, axis=0),
            )

        return images, gradient

    weights = map(ops.convert_to_tensor, (pixels.kernel, pixels.bias))
    features = ops.reshape(capsules, (-1, capsules.shape[-1]))
    for layer in hidden:
        features = layer(features)
    return last_layer(ops.cast(features, images.dtype), *weights)


def _can_decode_some(model: Any) -> bool:
    """Tells whether decoding a few capsules again gives what decoding them all gave.

    That is sure for a stack of dense layers. Dropout, batch norm or an added loss would differ.
    """
    is_dense = type(model.decoder) is keras.Sequential and all(
        type(layer) is keras.layers.Dense and not layer.activity_regularizer
        for layer in model.decoder.layers
    )
    return is_dense and tuning.unedited(losses.squared_errors, model.decode_each)


def errors_of_chosen(
    model: Any, capsules: Tensor, chosen: Tensor, sources: Tensor, training: bool
) -> Tensor:
    """Returns each source's error [B, k] under the capsule that a one-hot row [B, k, m] names."""
    if not _can_decode_some(model):
        return NotImplemented
    return _distances(model.decode_each(_picked(capsules, chosen), training), sources)


def reconstruct(model: Any, capsules: Tensor, sources: Tensor, training: bool) -> Any:
    """Stands for `CVL.reconstruct`. Only a winner's error has a gradient, so the backward pass sees
    k capsules in place of m.
    """
    if not (_can_decode_some(model) and tuning.unedited(losses.winners, model.decode)):
        return NotImplemented
    decoded = ops.stop_gradient(barrier(model.decode_each(capsules, training)))  # [B, m, d]
    wins = barrier(losses.winners(squared_errors(decoded, sources), model.boost(training)))
    last = model.decoder.layers[-1]
    if last.activation is not keras.activations.sigmoid or not last.use_bias:
        return wins, errors_of_chosen(model, capsules, wins, sources, training)
    _, count, size = decoded.shape
    rows = ops.arange(ops.shape(wins)[0], dtype="int32")[:, None] * count + ops.argmax(wins, -1)
    best = ops.take(ops.reshape(decoded, (-1, size)), barrier(rows), axis=0)  # [B, k, d]
    best = _decode_known(model.decoder, _picked(capsules, wins), best)
    return wins, total(ops.square(best - sources), -1)
