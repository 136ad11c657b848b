"""The same reconstruction as `CVL.reconstruct`, tuned, and every hint that CVL gives XLA."""

from collections.abc import Callable

import keras
from keras import ops

from common.backend.xla import Tensor, barrier, total
from cvl import losses

# Has XLA keep a value, which it would otherwise compute again for each reader.
stored = barrier


def squared_errors(reconstructions: Tensor, sources: Tensor) -> Tensor:
    """Eq. 8. Expanding the square turns the k × m differences into one matrix product."""
    reconstructions = barrier(reconstructions)
    products = ops.matmul(sources, ops.transpose(reconstructions, (0, 2, 1)))
    return (
        ops.sum(ops.square(sources), axis=-1)[:, :, None]
        + ops.sum(ops.square(reconstructions), axis=-1)[:, None, :]
        - 2.0 * products
    )


def picked(capsules: Tensor, wins: Tensor) -> Tensor:
    """Of capsules [B, m, v], those [B, k, v] that one-hot rows [B, k, m] name."""
    return total(barrier(wins)[..., None] * capsules[:, None], 2)


def distances(a: Tensor, b: Tensor) -> Tensor:
    """‖a − b‖² along the last axis."""
    return total(ops.square(barrier(a) - b), -1)


def _decode_known(decoder: keras.Sequential, capsules: Tensor, images: Tensor) -> Tensor:
    """Returns `images` [..., d], known to be those of `capsules` [..., v], with their gradient.

    A sigmoid's slope y·(1 − y) follows from its output, so the last layer need not run again.
    """
    hidden, pixels = decoder.layers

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
    features = hidden(ops.reshape(capsules, (-1, capsules.shape[-1])))
    return last_layer(ops.cast(features, images.dtype), *weights)


def winners_only(
    decoder: keras.Sequential, capsules: Tensor, decoded: Tensor, sources: Tensor, boost: Tensor
) -> tuple[Tensor, Tensor]:
    """The winners [B, k, m] and their errors [B, k], given every capsule's image [B, m, d].

    Only a winner's error has a gradient, so the backward pass sees k capsules in place of m. It
    takes the decoder of Fig. 6 alone.
    """
    _, count, size = decoded.shape
    decoded = ops.stop_gradient(barrier(decoded))
    wins = barrier(losses.winners(squared_errors(decoded, sources), boost))
    rows = ops.arange(ops.shape(wins)[0], dtype="int32")[:, None] * count + ops.argmax(wins, -1)
    best = ops.take(ops.reshape(decoded, (-1, size)), barrier(rows), axis=0)  # [B, k, d]
    best = _decode_known(decoder, picked(capsules, wins), best)
    return wins, total(ops.square(best - sources), -1)
