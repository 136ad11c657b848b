"""The capsule encoder and the decoder of Fig. 6 (Eq. 4 to 7)."""

import math
from collections.abc import Callable, Iterator

import keras
from keras import initializers, layers, ops

from common.convolution import Convolution
from common.layers import DigitCaps, PrimaryCaps
from common.xla import Tensor, barrier
from cvl.config import CVLConfig
from cvl.guided import heads


def _capsules(config: CVLConfig, seeds: Iterator[int]) -> list[layers.Layer]:
    primary_caps = PrimaryCaps(
        config.filters[-1] // config.primary_dim,
        config.primary_dim,
        kernel_size=config.kernel_sizes[-1],
        strides=config.strides[-1],
        activation=config.primary_activation,
        kernel_initializer=initializers.GlorotUniform(next(seeds)),
        name="primary_caps",
    )
    class_caps = DigitCaps(
        config.num_clusters,
        config.capsule_dim,
        config.routings,
        use_bias=config.routing_bias,
        kernel_initializer=initializers.RandomNormal(0.0, config.transform_std, next(seeds)),
        name="class_caps",
    )
    return [primary_caps, class_caps]


def encoder(config: CVLConfig, image_shape: tuple[int, ...], seeds: Iterator[int]) -> keras.Model:
    """Eq. 6: images [B, H, W, C] to class capsules [B, m, v]."""
    *stem, _ = zip(config.filters, config.kernel_sizes, config.strides, strict=True)
    convolutions = [
        Convolution(
            *sizes,
            padding="same",
            data_format="channels_last",
            activation="relu",
            kernel_initializer=initializers.GlorotUniform(next(seeds)),
            name=f"convolution_{index}",
        )
        for index, sizes in enumerate(stem)
    ]
    head = (heads.plain if config.head == "plain" else _capsules)(config, seeds)
    return keras.Sequential([keras.Input(image_shape), *convolutions, *head], name="encoder")


def decoder(config: CVLConfig, image_shape: tuple[int, ...], seeds: Iterator[int]) -> keras.Model:
    """Eq. 7: single capsules [B, v] to flat images [B, d]."""
    sizes = {"hidden": config.decoder_units, "pixels": math.prod(image_shape)}
    dense = [
        layers.Dense(
            units, activation, kernel_initializer=initializers.GlorotUniform(next(seeds)), name=name
        )
        for (name, units), activation in zip(sizes.items(), ("relu", "sigmoid"), strict=True)
    ]
    return keras.Sequential([keras.Input((config.capsule_dim,)), *dense], name="decoder")


def decode_known(decoder: keras.Model, capsules: Tensor, images: Tensor) -> Tensor:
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
