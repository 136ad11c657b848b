"""The capsule encoder and the decoder of Fig. 6 (Eq. 4 to 7)."""

import math
from collections.abc import Iterator

import keras
from keras import initializers, layers

from common.layers import Convolution, DigitCaps, PrimaryCaps, routing
from cvl.config import PaperConfig


def stem(config: PaperConfig, seeds: Iterator[int]) -> list[layers.Layer]:
    """Returns the plain convolutions: all but the last."""
    *sizes, _ = zip(config.filters, config.kernel_sizes, config.strides, strict=True)
    return [
        Convolution(
            *each,
            padding="same",
            data_format="channels_last",
            activation="relu",
            kernel_initializer=initializers.GlorotUniform(next(seeds)),
            name=f"convolution{index}",
        )
        for index, each in enumerate(sizes, 1)
    ]


def transform_initializer(config: PaperConfig, seed: int) -> initializers.Initializer:
    """Returns what draws the transforms W [m, N, v, d] of Eq. 4."""
    if config.transform_std is None:  # The printed reading takes Keras's default.
        return initializers.GlorotUniform(seed)
    return initializers.RandomNormal(0.0, config.transform_std, seed)


def encoder(config: PaperConfig, image_shape: tuple[int, ...], seeds: Iterator[int]) -> keras.Model:
    """Eq. 6: images [B, H, W, C] to class capsules [B, m, v]."""
    stack = [
        keras.Input(image_shape),
        *stem(config, seeds),
        PrimaryCaps(
            config.filters[-1] // config.primary_dim,
            config.primary_dim,
            kernel_size=config.kernel_sizes[-1],
            strides=config.strides[-1],
            activation=config.primary_activation,
            kernel_initializer=initializers.GlorotUniform(next(seeds)),
            name="primary_caps",
        ),
        DigitCaps(  # Eq. 4 and 5
            config.num_clusters,
            config.capsule_dim,
            config.routings,
            use_bias=config.routing_bias,
            kernel_initializer=transform_initializer(config, next(seeds)),
            routing=routing.of_config(config),
            name="class_caps",
        ),
    ]
    return keras.Sequential(stack, name="encoder")


def decoder(config: PaperConfig, image_shape: tuple[int, ...], seeds: Iterator[int]) -> keras.Model:
    """Eq. 7: single capsules [B, v] to flat images [B, d]."""
    sizes = {"hidden": config.decoder_units, "pixels": math.prod(image_shape)}
    dense = [
        layers.Dense(
            units, activation, kernel_initializer=initializers.GlorotUniform(next(seeds)), name=name
        )
        for (name, units), activation in zip(sizes.items(), ("relu", "sigmoid"), strict=True)
    ]
    return keras.Sequential([keras.Input((config.capsule_dim,)), *dense], name="decoder")
