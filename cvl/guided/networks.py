"""The plain head, a control that tests what the capsules add."""

from collections.abc import Iterator

import keras
from keras import initializers, layers, ops

from common.backend.xla import Tensor
from common.layers import Convolution, length
from cvl import networks
from cvl.guided.config import GuidedConfig


class _AsCapsules(keras.layers.Layer):
    """Each cluster's logit and code [B, m, 1 + v] as a vector whose length is its probability."""

    def call(self, inputs: Tensor) -> Tensor:
        inputs = ops.cast(inputs, "float32")
        codes = inputs[..., 1:]
        return ops.softmax(inputs[..., :1], axis=1) * codes / length(codes, keepdims=True)


def _plain(config: GuidedConfig, seeds: Iterator[int]) -> list[layers.Layer]:
    """In place of both capsule layers: the same convolution, and one that covers its whole map.

    It has about as many weights, and neither squash nor routing.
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


def encoder(config: GuidedConfig, shape: tuple[int, ...], seeds: Iterator[int]) -> keras.Model:
    if config.head != "plain":
        return networks.encoder(config, shape, seeds)
    stack = [keras.Input(shape), *networks.stem(config, seeds), *_plain(config, seeds)]
    return keras.Sequential(stack, name="encoder")
