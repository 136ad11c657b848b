"""The plain way to write the same mathematics, for the benchmark to time against."""

from typing import Any

import keras
import tensorflow as tf
from keras import layers, ops

from common.layers import DigitCaps
from common.xla import Tensor
from cvl.model import CVL


def _squash(s: Tensor) -> Tensor:
    squared = ops.sum(ops.square(s), axis=-1, keepdims=True)
    return s * squared / (1.0 + squared) / ops.sqrt(squared + 1e-12)


class TextbookCaps(DigitCaps):
    """Routing as Procedure 1 of Sabour et al. prints it: votes [B, N, M, D], and einsum."""

    def call(self, inputs: Tensor) -> Tensor:
        votes = tf.einsum("bni,ndmi->bnmd", inputs, self.kernel)
        if self.use_bias:
            votes += self.bias[:, :, None]
        logits = ops.zeros_like(votes[..., 0])
        for iteration in range(self.routings):
            outputs = _squash(tf.einsum("bnm,bnmd->bmd", ops.softmax(logits), votes))
            if iteration < self.routings - 1:
                logits += tf.einsum("bnmd,bmd->bnm", votes, outputs)
        return outputs


class TextbookCVL(CVL):
    """Stock convolutions, einsum routing, and every capsule decoded on the tape."""

    @staticmethod
    def make_encoder(config: Any, image_shape: tuple, seeds: Any) -> keras.Model:
        sizes = zip(config.filters, config.kernel_sizes, config.strides, strict=True)
        routing = config.num_clusters, config.capsule_dim, config.routings, config.routing_bias
        stack = [
            *(layers.Conv2D(*size, padding="same", activation="relu") for size in sizes),
            layers.Reshape((-1, config.primary_dim)),
            layers.Activation(_squash),
            TextbookCaps(*routing),
        ]
        encoder = keras.Sequential([keras.Input(image_shape), *stack])
        encoder.set_weights(CVL.make_encoder(config, image_shape, seeds).get_weights())
        return encoder

    def reconstruct(
        self, capsules: Tensor, sources: Tensor, boost: Tensor
    ) -> tuple[Tensor, Tensor]:
        differences = self.decode_each(capsules)[:, None] - sources[:, :, None]  # [B, k, m, d]
        errors = ops.sum(ops.square(differences), axis=-1)
        wins = ops.one_hot(ops.argmin(errors * boost, axis=-1), self.config.num_clusters)
        return wins, ops.sum(wins * errors, axis=-1)
