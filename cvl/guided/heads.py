"""From the encoder's outputs to logits, and the plain head that tests what the capsules add."""

from collections.abc import Iterator
from typing import Any

import keras
from keras import initializers, layers, ops

from common.convolution import Convolution
from common.vectors import length
from common.xla import Tensor
from cvl.config import CVLConfig


def logits(config: CVLConfig, capsules: Tensor) -> Tensor:
    """The logits [B, m] of capsules [B, m, v]. Lengths below 1 need a factor to be decisive."""
    activations = length(capsules)
    return ops.log(activations) if config.head == "plain" else config.sharpness * activations


class _AsCapsules(keras.layers.Layer):
    """Each cluster's logit and code [B, m, 1 + v] as a vector whose length is its probability."""

    def call(self, inputs: Tensor) -> Tensor:
        inputs = ops.cast(inputs, "float32")
        codes = inputs[..., 1:]
        return ops.softmax(inputs[..., :1], axis=1) * codes / length(codes, keepdims=True)


def plain(config: CVLConfig, seeds: Iterator[int]) -> list[Any]:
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
