"""The plain head, a control that tests what the capsules add."""

from collections.abc import Iterator

import keras
from keras import initializers, layers, ops

from common.backend.xla import Tensor
from common.layers import Convolution, length
from cvl import networks
from cvl.presets import CVLConfig


class _AsCapsules(keras.layers.Layer):
    """Turns logits and codes [B, m, 1 + v] into vectors whose lengths are probabilities."""

    def call(self, inputs: Tensor) -> Tensor:
        inputs = ops.cast(inputs, "float32")
        codes = inputs[..., 1:]
        return ops.softmax(inputs[..., :1], axis=1) * codes / length(codes, keepdims=True)


def _plain(config: CVLConfig, seeds: Iterator[int]) -> list[layers.Layer]:
    """Returns layers to replace both capsule layers: the same convolution, and a dense layer.

    They have about as many weights, and neither squash nor routing.
    """
    sizes = config.filters[-1], config.kernel_sizes[-1], config.strides[-1]
    first, second = (initializers.GlorotUniform(next(seeds)) for _ in range(2))
    count, size = config.num_clusters, 1 + config.capsule_dim
    options = {"activation": config.primary_activation, "kernel_initializer": first}
    return [
        Convolution(*sizes, "same", "channels_last", name="last_convolution", **options),
        layers.Flatten("channels_last"),
        # With a bias, even a blank image has codes with a direction.
        layers.Dense(count * size, kernel_initializer=second, bias_initializer="ones", name="head"),
        layers.Reshape((count, size)),
        _AsCapsules(),
    ]


def encoder(config: CVLConfig, shape: tuple[int, ...], seeds: Iterator[int]) -> keras.Model:
    if config.head != "plain":
        return networks.encoder(config, shape, seeds)
    stack = [keras.Input(shape), *networks.stem(config, seeds), *_plain(config, seeds)]
    return keras.Sequential(stack, name="encoder")


def logits(config: CVLConfig, activations: Tensor) -> Tensor:
    """Scales the activations, which lie below 1. Those of the plain head are probabilities."""
    return ops.log(activations) if config.head == "plain" else config.sharpness * activations
