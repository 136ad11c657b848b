"""The two encoders and the decoder of Fig. 1."""

import functools
import math
from collections.abc import Iterator

import keras
from keras import initializers, layers, ops

from bcaps.config import BCapsConfig
from bcaps.statistics import BatchNorm
from common.backend.xla import Tensor
from common.layers import CapsuleLengths, DigitCaps, routing, stacks


def _dense(units: int, activation: str | None, seed: int, name: str) -> layers.Layer:
    initializer = initializers.GlorotUniform(seed)
    return layers.Dense(units, activation, kernel_initializer=initializer, name=name)


def _batch_norm(config: BCapsConfig, axis: int) -> layers.Layer:
    return BatchNorm(axis, config.statistics_momentum, config.statistics_debias, name="batch_norm")


def _normalised(config: BCapsConfig, hidden: Tensor, axis: int) -> Tensor:
    """Applies the encoder's batch norm to the units or the capsules that lie along `axis`."""
    if config.batch_norm == "none":
        return hidden
    return _batch_norm(
        config, len(hidden.shape) - 1 if config.batch_norm == "description" else axis
    )(hidden)


def _capsule_heads(config: BCapsConfig, images: Tensor, seeds: Iterator[int]) -> list[Tensor]:
    """Section III-B: {{C, D}, {L, D1}}. The flat image is the one child of the first layer."""

    def capsules(kind: type[DigitCaps], count: int, size: int, name: str) -> DigitCaps:
        # Keras takes the fan-in of [parents, children, parent_dim, child_dim] to be the product of
        # the first three, as it did for the authors.
        he = config.transform_init == "he_normal"
        initializer = (initializers.HeNormal if he else initializers.GlorotUniform)(next(seeds))
        return kind(
            count,
            size,
            config.routings,
            config.routing_bias,
            initializer,
            routing.of_config(config),
            name=name,
        )

    hidden = capsules(DigitCaps, config.num_capsules, config.capsule_dim, "hidden")(
        ops.expand_dims(images, 1)
    )  # [B, C, D]
    hidden = _normalised(config, hidden, axis=1)
    return [
        capsules(CapsuleLengths, config.latent_dim, config.head_dim, name)(hidden)
        for name in ("mu", "sigma")
    ]


def _dense_heads(config: BCapsConfig, images: Tensor, seeds: Iterator[int]) -> list[Tensor]:
    """Section III-A. A standard deviation must be positive, so that reading needs a softplus."""
    hidden = _dense(config.hidden_units, "relu", next(seeds), "hidden")(images)
    hidden = _normalised(config, hidden, axis=1)
    activations = {"mu": None, "sigma": "softplus" if config.sigma == "std" else None}
    return [
        _dense(config.latent_dim, activation, next(seeds), name)(hidden)
        for name, activation in activations.items()
    ]


def _convolutional_heads(config: BCapsConfig, images: Tensor, seeds: Iterator[int]) -> list[Tensor]:
    """Ours: the deeper encoder that the paper leaves as future work, or its plain counterpart."""
    sizes = stacks.Sizes(
        config.latent_dim, config.num_capsules, config.capsule_dim, config.head_dim
    )
    norm = functools.partial(_normalised, config)
    if config.has_capsules:
        new_routing = functools.partial(routing.of_config, config)
        return stacks.capsule_heads(
            images, sizes, seeds, norm, new_routing, config.routings, config.routing_bias
        )
    mu, sigma = stacks.plain_heads(images, sizes, seeds, norm)
    return [mu, ops.softplus(sigma) if config.sigma == "std" else sigma]


def encoder(config: BCapsConfig, shape: tuple[int, ...], seeds: Iterator[int]) -> keras.Model:
    """Fig. 1a: images [B, H, W, C] to μ and σ, each [B, L]."""
    images = keras.Input(shape)
    if config.is_convolutional:
        return keras.Model(images, _convolutional_heads(config, images, seeds), name="encoder")
    heads = _capsule_heads if config.encoder == "capsule" else _dense_heads
    flat = layers.Flatten("channels_last")(images)
    return keras.Model(images, heads(config, flat, seeds), name="encoder")


def decoder(config: BCapsConfig, shape: tuple[int, ...], seeds: Iterator[int]) -> keras.Model:
    """Fig. 1b: z [B, L] to flat images [B, N]."""
    if config.is_convolutional:
        z = keras.Input((config.latent_dim,))
        return keras.Model(z, stacks.decoded(z, shape, seeds), name="decoder")
    stack = [
        keras.Input((config.latent_dim,)),
        _dense(config.decoder_units, "relu", next(seeds), "hidden"),
        _batch_norm(config, axis=1),
        _dense(math.prod(shape), "sigmoid", next(seeds), "pixels"),
    ]
    return keras.Sequential(stack, name="decoder")
